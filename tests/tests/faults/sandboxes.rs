//! The limits that an operator puts on a service: on its address space, and on its system calls.
#![expect(unsafe_code, reason = "a filter on system calls has no safe interface")]

use std::ffi::c_long;
use std::os::unix::process::ExitStatusExt;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::process::{Resource, Rlimit, setrlimit};
use seekless::{Db, Options};
use seekless_tests::child::{self, Child};
use seekless_tests::{Outcome, Scratch, assert_holds, fill, key, noise, small_buffer};

use crate::mappings::is_mapped;
use crate::signals::forbid_core_dumps;

/// What systemd's `SystemCallFilter=~@resources` forbids.
const RESOURCE_CALLS: &[c_long] = &[
    libc::SYS_ioprio_set,
    libc::SYS_mbind,
    libc::SYS_migrate_pages,
    libc::SYS_move_pages,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
    libc::SYS_set_mempolicy,
    libc::SYS_setpriority,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_setrlimit,
];

/// Answers `calls` with `action`, in this thread and those that it starts.
fn filter_calls(calls: &[c_long], action: u32) -> Outcome {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    // The call's number comes first in what a filter is given.
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in calls {
        steps.push(step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 1));
        steps.push(step(BPF_RET | BPF_K, action, 0));
    }
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: The program points to as many steps as it says, and the system copies them.
    if unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) } != 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    Ok(())
}

#[test]
fn a_service_that_may_not_change_its_resources_runs() -> Outcome {
    if let Some(folder) = child::folder() {
        forbid_core_dumps()?;
        filter_calls(RESOURCE_CALLS, libc::SECCOMP_RET_KILL_PROCESS)?;
        let db = Db::open_with(folder.join("db"), small_buffer())?;
        let model = fill(&db, 0..5000)?;
        let mut load = db.bulk_load()?;
        model.iter().try_for_each(|(key, value)| load.put(&db, key, value))?;
        load.commit()?;
        db.compact()?;
        db.verify()?;
        db.checkpoint(folder.join("checkpoint"))?;
        db.close()?;
        Db::salvage(folder.join("checkpoint"), folder.join("salvaged"))?;
        assert_holds(&*Db::open(folder.join("salvaged"))?, &model);
        child::report(0);
        // This shows that the filter was in force.
        rustix::process::nice(1)?;
        return Ok(());
    }
    let scratch = Scratch::empty();
    let mut child = Child::start(scratch.path());
    assert_eq!(child.next_report(), Some(0), "the child ended early");
    assert_eq!(child.wait().signal(), Some(libc::SIGSYS));
    Ok(())
}

#[test]
fn with_no_thread_to_be_had_callers_do_the_work() -> Outcome {
    let scratch = Scratch::empty();
    let write_without_threads = || -> Outcome<_> {
        let refusal = libc::SECCOMP_RET_ERRNO | libc::EAGAIN as u32;
        filter_calls(&[libc::SYS_clone, libc::SYS_clone3], refusal)?;
        let db = scratch.open(small_buffer().resources(&seekless::Resources::default()))?;
        let model = fill(&db, 0..3000)?;
        db.wait_idle()?;
        assert!(db.stats().flushed_bytes > 0 && db.stats().compaction_debt_bytes == 0);
        db.close()?;
        Ok(model)
    };
    // The filter ends with this thread.
    let model = std::thread::scope(|scope| scope.spawn(write_without_threads).join().unwrap())?;
    assert_holds(&*scratch.open(small_buffer())?, &model);
    Ok(())
}

fn address_space_bytes() -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmSize:")).ok_or("no size")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? << 10)
}

#[test]
fn data_beyond_the_address_space_is_read_and_leaves_the_program_room() -> Outcome {
    const VALUE_BYTES: usize = 1 << 20;
    const VALUES: u64 = 32;
    const DATA_BYTES: u64 = VALUES * VALUE_BYTES as u64;
    child::alone(|| {
        let (scratch, writer) = Scratch::with_db(small_buffer())?;
        let mut ingest = writer.ingest()?;
        (0..VALUES).try_for_each(|number| ingest.put(key(number), noise(number, VALUE_BYTES)))?;
        ingest.commit()?;
        writer.wait_idle()?;
        let copy = scratch.copy();

        let limit_bytes = 2 * address_space_bytes()? + 8 * DATA_BYTES;
        setrlimit(Resource::As, Rlimit { current: Some(limit_bytes), maximum: Some(limit_bytes) })?;
        // Each opening maps the files again, so many of them stand for one large database.
        let open = |_| copy.open(Options::default().read_only(true));
        let readers = (0..=limit_bytes / DATA_BYTES).map(open).collect::<Result<Vec<_>, _>>()?;
        assert!(is_mapped(copy.path()), "there was room for some mappings");
        for (reader, number) in readers.iter().zip((0..VALUES).cycle()) {
            assert!(reader.get(key(number))?.as_deref() == Some(&noise(number, VALUE_BYTES)));
        }
        let mut own_memory = Vec::<u8>::new();
        own_memory.try_reserve_exact(limit_bytes as usize / 4)?;
        std::hint::black_box(&own_memory);

        let more = writer.keyspace("more")?;
        let model = fill(&more, 0..5000)?;
        writer.compact()?;
        assert_holds(&more, &model);
        Ok(())
    })
}

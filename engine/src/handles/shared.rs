//! The methods that a transaction shares with a snapshot and with a batch, written once.

/// Reads that take their keyspace first. The handle provides `reader(keyspace)`, and
/// `note_read(keyspace, add)` to hear what each read covers.
macro_rules! read_methods {
    () => {
        /// As [`Keyspace::get`].
        pub fn get(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
            self.key_reader(keyspace, key.as_ref()).get(key.as_ref())
        }

        /// As [`Keyspace::multi_get`].
        pub fn multi_get(
            &self,
            keyspace: &Keyspace,
            keys: &[impl AsRef<[u8]>],
        ) -> Result<Vec<Option<Bytes>>> {
            let owned = keys.iter().map(|key| key.as_ref().into());
            self.note_read(keyspace, |reads| reads.keys.extend(owned));
            self.reader(keyspace).multi_get(keys)
        }

        /// As [`Keyspace::contains`].
        pub fn contains(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<bool> {
            self.key_reader(keyspace, key.as_ref()).contains(key.as_ref())
        }

        /// As [`Keyspace::value_len`].
        pub fn value_len(
            &self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
        ) -> Result<Option<usize>> {
            self.key_reader(keyspace, key.as_ref()).value_len(key.as_ref())
        }

        /// As [`Keyspace::may_contain`].
        pub fn may_contain(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> bool {
            self.key_reader(keyspace, key.as_ref()).may_contain(key.as_ref())
        }

        /// As [`Keyspace::explain`].
        pub fn explain(
            &self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
        ) -> Result<crate::Explanation> {
            self.key_reader(keyspace, key.as_ref()).explain(key.as_ref())
        }

        /// As [`Keyspace::approximate_len`]. The estimate may count later writes too.
        pub fn approximate_len(&self, keyspace: &Keyspace) -> u64 {
            self.reader(keyspace).approximate_len()
        }

        /// As [`Keyspace::iter`].
        pub fn iter(&self, keyspace: &Keyspace) -> crate::Iter {
            self.prefix(keyspace, [])
        }

        /// As [`Keyspace::range`].
        pub fn range<K: AsRef<[u8]>>(
            &self,
            keyspace: &Keyspace,
            range: impl std::ops::RangeBounds<K>,
        ) -> crate::Iter {
            crate::Iter::new(keyspace, self.scan(keyspace, super::key_range(&range), &[]))
        }

        /// As [`Keyspace::prefix`].
        pub fn prefix(&self, keyspace: &Keyspace, prefix: impl AsRef<[u8]>) -> crate::Iter {
            let prefix = prefix.as_ref();
            crate::Iter::new(keyspace, self.scan(keyspace, KeyRange::prefix(prefix), prefix))
        }

        /// As [`Keyspace::cursor`].
        pub fn cursor(&self, keyspace: &Keyspace) -> crate::Cursor {
            crate::Cursor::new(keyspace, self.scan(keyspace, KeyRange::all(), &[]))
        }

        #[inline]
        fn key_reader<'a>(&self, keyspace: &'a Keyspace, key: &[u8]) -> Reader<'a> {
            self.note_read(keyspace, |reads| reads.keys.push(key.into()));
            self.reader(keyspace)
        }

        fn scan(&self, keyspace: &Keyspace, range: KeyRange, prefix: &[u8]) -> crate::read::Scan {
            self.note_read(keyspace, |reads| reads.ranges.push(range.clone()));
            self.reader(keyspace).scan(range, prefix.into())
        }
    };
}

/// Writes that wait for a commit. The handle provides `push(keyspace, op)`, and
/// `expiry_after(keyspace, ttl)`.
macro_rules! write_methods {
    () => {
        /// As [`Keyspace::put`].
        pub fn put(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
            self.push(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), None));
        }

        /// As [`Keyspace::put_with_ttl`]. The time runs from this call.
        pub fn put_with_ttl(
            &mut self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
            value: impl AsRef<[u8]>,
            ttl: std::time::Duration,
        ) {
            let until = Some(self.expiry_after(keyspace, ttl));
            self.push(keyspace, &Op::put(keyspace.id(), key.as_ref(), value.as_ref(), until));
        }

        /// As [`Keyspace::merge`].
        pub fn merge(
            &mut self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
            operand: impl AsRef<[u8]>,
        ) {
            self.push(keyspace, &Op::merge(keyspace.id(), key.as_ref(), operand.as_ref()));
        }

        /// As [`Keyspace::delete`].
        pub fn delete(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) {
            self.push(keyspace, &Op::delete(keyspace.id(), key.as_ref()));
        }

        /// As [`Keyspace::delete_range`].
        pub fn delete_range<K: AsRef<[u8]>>(
            &mut self,
            keyspace: &Keyspace,
            range: impl std::ops::RangeBounds<K>,
        ) {
            let range = super::key_range(&range);
            if !range.is_empty() {
                self.push(keyspace, &Op::DeleteRange(keyspace.id(), range));
            }
        }
    };
}

//! What makes a database fit to be a system of record: positions, the feed, backups and health.

mod awaiting;
mod backup_faults;
mod backups;
mod feed;
mod feed_faults;
mod health;
mod positions;
mod workload;

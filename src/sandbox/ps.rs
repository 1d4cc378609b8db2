//! What a command's processes use, where there is no `/proc`: as much as `ps` tells. All of it blocks.

use std::{collections::BTreeMap, process::Command};

use rustix::process::Pid;

/// A process, its descendants and the rest of its group, as of the last refresh.
pub struct Family {
    root: i32,
    /// Each one's resident memory, in bytes.
    members: BTreeMap<i32, u64>,
}

impl Family {
    pub fn of(root: Pid) -> Self {
        Self { root: root.as_raw_pid(), members: BTreeMap::new() }
    }

    pub fn refresh(&mut self) {
        self.take_from(&ask("/bin/ps", &["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "rss="]));
    }

    fn take_from(&mut self, table: &str) {
        let row = |line: &str| line.split_whitespace().flat_map(str::parse).collect::<Vec<i32>>().try_into().ok();
        let rows: Vec<[i32; 4]> = table.lines().filter_map(row).collect();
        let own_group = rows.iter().find(|[pid, ..]| *pid == self.root).map(|[_, _, group, _]| *group);
        self.members.clear();
        loop {
            let count = self.members.len();
            for [pid, parent, group, kib] in &rows {
                if Some(*group) == own_group || self.members.contains_key(parent) {
                    self.members.insert(*pid, u64::from(kib.unsigned_abs()) << 10);
                }
            }
            if self.members.len() == count {
                return;
            }
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.keys().copied().filter_map(Pid::from_raw)
    }

    pub fn written(&mut self) -> Option<u64> {
        None
    }

    pub fn memory_at_most(&self) -> u64 {
        self.members.values().sum()
    }

    pub fn memory_with(&self, shm: u64) -> u64 {
        self.memory_at_most() + shm
    }

    pub fn private_shm(&self) -> Option<u64> {
        None
    }
}

/// In bytes.
pub fn machine_memory() -> u64 {
    ask("/usr/sbin/sysctl", &["-n", "hw.memsize"]).trim().parse().unwrap_or(u64::MAX)
}

fn ask(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).env_clear().current_dir("/").output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_the_group_and_its_descendants() {
        let mut family = Family::of(Pid::from_raw(21).unwrap());
        family.take_from("  1  0  1 100\n  5 30  5   8\n 21  9 20   1\n 22  1 20   2\n 30 21 30   4\n 40  9  9 100\n");
        assert_eq!(family.pids().map(Pid::as_raw_pid).collect::<Vec<_>>(), [5, 21, 22, 30]);
        assert_eq!(family.memory_with(0), 15 << 10);
    }
}

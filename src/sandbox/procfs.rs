//! What a command's processes use, read from Linux's `/proc`. All of it blocks.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::Path,
};

use rustix::process::Pid;

/// A process and all its descendants, as of the last refresh.
pub struct Family {
    root: i32,
    members: BTreeMap<i32, Process>,
    /// Other processes, which are read only once. The inode of its folder tells one from a later one with its id.
    strangers: HashMap<i32, u64>,
    written: Option<u64>,
}

struct Process {
    parent: i32,
    memory: Memory,
}

/// In bytes. Mapped files are left out, since the kernel can drop their pages.
#[derive(Clone, Copy, Default)]
struct Memory {
    anonymous: u64,
    shared: u64,
}

impl Family {
    pub fn of(root: Pid) -> Self {
        Self { root: root.as_raw_pid(), members: BTreeMap::new(), strangers: HashMap::new(), written: None }
    }

    pub fn refresh(&mut self) {
        let (known, mut unplaced) = (std::mem::take(&mut self.strangers), Vec::new());
        self.members.clear();
        for (pid, inode) in listing() {
            if known.get(&pid) == Some(&inode) {
                self.strangers.insert(pid, inode);
            } else {
                unplaced.extend(Process::read(pid).map(|process| (pid, inode, process)));
            }
        }
        // A parent comes before its children until ids wrap around. One whose parent has just gone waits for the
        // next refresh.
        loop {
            let count = unplaced.len();
            for (pid, inode, process) in std::mem::take(&mut unplaced) {
                if pid == self.root || self.members.contains_key(&process.parent) {
                    self.members.insert(pid, process);
                } else if process.parent == 0 || self.strangers.contains_key(&process.parent) {
                    self.strangers.insert(pid, inode);
                } else {
                    unplaced.push((pid, inode, process));
                }
            }
            if unplaced.len() == count {
                return;
            }
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.keys().copied().filter_map(Pid::from_raw)
    }

    /// The bytes written so far. A process's count passes to the parent that reaps it, so a sum can miss it once.
    pub fn written(&mut self) -> Option<u64> {
        let of = |pid: &i32| {
            let counts = read(format!("/proc/{pid}/io"))?;
            // The first misses mapped files, and the second misses file systems in memory.
            field(&counts, "wchar:").max(field(&counts, "write_bytes:"))
        };
        self.written = self.written.max(self.members.keys().filter_map(of).reduce(u64::saturating_add));
        self.written
    }

    /// Cheap, but counts a page once for each process that shares it.
    pub fn memory_at_most(&self) -> u64 {
        self.members.values().map(|process| process.memory.anonymous + process.memory.shared).sum()
    }

    /// Counts each page once, with `shm` bytes of files in `/dev/shm`, which may be mapped as well.
    pub fn memory_with(&self, shm: u64) -> u64 {
        let shares: Vec<_> = self.members.keys().filter_map(|pid| Memory::share_of(*pid)).collect();
        let sum = |part: fn(&Memory) -> u64| shares.iter().map(part).sum::<u64>();
        sum(|memory| memory.anonymous) + sum(|memory| memory.shared).max(shm)
    }

    /// The bytes in the sandbox's own `/dev`, which holds its `/dev/shm`. None if there is no sandbox.
    pub fn private_shm(&self) -> Option<u64> {
        let device = |path: &str| fs::metadata(path).ok().map(|folder| folder.dev());
        let (first, _) = self.members.iter().find(|(_, process)| process.parent == self.root)?;
        let (top, dev) = (format!("/proc/{first}/root"), format!("/proc/{first}/root/dev"));
        let is_own_mount = ![device("/dev")?, device(&top)?].contains(&device(&dev)?);
        let space = rustix::fs::statvfs(dev).ok().filter(|_| is_own_mount)?;
        Some(space.f_blocks.saturating_sub(space.f_bfree) * space.f_frsize)
    }
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let status = read(format!("/proc/{pid}/status"))?;
        let bytes = |name| field(&status, name).unwrap_or_default() << 10;
        let memory = Memory { anonymous: bytes("RssAnon:") + bytes("VmSwap:"), shared: bytes("RssShmem:") };
        Some(Self { parent: field(&status, "PPid:")?.try_into().ok()?, memory })
    }
}

impl Memory {
    /// With each page divided among those who share it. A process that keeps this to itself counts in full.
    fn share_of(pid: i32) -> Option<Self> {
        let divided = read(format!("/proc/{pid}/smaps_rollup")).and_then(|rollup| {
            let bytes = |name| field(&rollup, name).map(|kib| kib << 10);
            // Before Linux 5.3 there is only the total.
            let resident = bytes("Pss_Anon:").or_else(|| bytes("Pss:"))?;
            Some(Self { anonymous: resident + bytes("SwapPss:")?, shared: bytes("Pss_Shmem:").unwrap_or_default() })
        });
        divided.or_else(|| Some(Process::read(pid)?.memory))
    }
}

/// In bytes: the machine's, or its container's if that is less.
pub fn machine_memory() -> u64 {
    let installed = read("/proc/meminfo").and_then(|info| field(&info, "MemTotal:")).map(|kib| kib << 10);
    let groups = read("/proc/self/cgroup").unwrap_or_default();
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let of = |group: &Path| read(Path::new(top).join(group).join(file))?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(of).min()
    };
    groups.lines().filter_map(limit).chain(installed).min().unwrap_or(u64::MAX)
}

/// Each process's id and inode. Empty if `/proc` belongs to another namespace, whose ids mean other processes here.
fn listing() -> impl Iterator<Item = (i32, u64)> {
    let is_ours = fs::read_link("/proc/self").is_ok_and(|id| id == Path::new(&std::process::id().to_string()));
    let entries = fs::read_dir("/proc").ok().filter(|_| is_ours).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
}

/// A process's name may be any bytes.
fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

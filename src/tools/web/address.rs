//! Which hosts are on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The special-purpose blocks, as first address and prefix length.
const RESERVED_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's service for its own machines, at what looks like a public address.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];
const LOCAL_ENDINGS: &[&str] = &[".home.arpa", ".internal", ".local", ".localdomain", ".localhost"];

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// Behind a proxy the address may be unknown, so local hosts are also recognised by name.
pub fn is_local_name(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    !name.contains('.') || LOCAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !RESERVED_V4
        .iter()
        .any(|(first, length)| (address.to_bits() ^ u32::from_be_bytes(*first)).leading_zeros() >= *length)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        [0x2001, 0..0x200 | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x3fff).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.8.8.8 169.254.0.9 172.31.255.255 192.168.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 2001::1 2002:7f00:1:: fd00::2 fe80::1 ff02::1";
        let public =
            "9.255.255.255 11.0.0.0 100.128.0.0 172.32.0.0 223.0.0.1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2a00::1";
        for (list, expected) in [(private, false), (public, true)] {
            list.split_whitespace().for_each(|it| assert_eq!(is_public(it.parse().unwrap()), expected, "{it}"));
        }
    }

    #[test]
    fn names_of_a_local_network_are_known() {
        assert!(["localhost", "localhost.", "wiki", "db.internal", "a.localhost"].into_iter().all(is_local_name));
        assert!(!is_local_name("internal.example.org"));
    }
}

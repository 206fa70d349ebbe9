//! Small files of checksummed values, and pairs of them that survive a torn write.

use std::io;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::invalid;
use crate::io::{BLOCK_BYTES, Disk, File, Open, if_present};

/// A value's length and CRC.
const PREFIX_BYTES: usize = 8;

/// Appends `value` with its length and CRC.
pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    let body = postcard::to_stdvec(value).expect("plain data always serialises");
    out.put_u32_le(body.len() as u32);
    out.put_u32_le(crc_fast::crc32_iscsi(&body));
    out.extend(body);
}

/// The value at `position` and the position after it, unless it is damaged.
pub fn decode<T: DeserializeOwned>(file: &dyn File, position: u64) -> io::Result<Option<(T, u64)>> {
    let (size, body_at) = (file.size()?, position + PREFIX_BYTES as u64);
    if body_at > size {
        return Ok(None);
    }
    let mut prefix = [0; PREFIX_BYTES];
    file.read_exact_at(&mut prefix, position)?;
    let mut prefix = &prefix[..];
    let (length, crc) = (prefix.get_u32_le(), prefix.get_u32_le());
    let end = body_at + u64::from(length);
    if length == 0 || end > size {
        return Ok(None);
    }
    let mut body = vec![0; length as usize];
    file.read_exact_at(&mut body, body_at)?;
    if crc_fast::crc32_iscsi(&body) != crc {
        return Ok(None);
    }
    Ok(postcard::from_bytes(&body).ok().map(|value| (value, end)))
}

/// The first value in a file, unless the file is missing or damaged.
pub fn read<T: DeserializeOwned>(disk: &dyn Disk, path: &Path) -> io::Result<Option<T>> {
    let Some(file) = if_present(disk.open(path, Open::Existing))? else { return Ok(None) };
    Ok(decode(&*file, 0)?.map(|(value, _)| value))
}

/// Neither atomic nor synced: for files that can be rebuilt.
pub fn write(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = disk.open(path, Open::Create)?;
    file.write_all_at(bytes, 0)?;
    file.set_size(bytes.len() as u64)
}

fn twins(path: &Path) -> [PathBuf; 2] {
    ["-a", "-b"].map(|suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}

/// Reads what [`write_twins`] stored, from whichever copy is whole.
pub fn read_twins<T: DeserializeOwned>(disk: &dyn Disk, path: &Path) -> io::Result<T> {
    let [a, b] = twins(path);
    match read(disk, &a)? {
        Some(value) => Ok(value),
        None => read(disk, &b)?.ok_or_else(|| {
            invalid(format!("{} and {} are both missing or damaged", a.display(), b.display()))
        }),
    }
}

/// Makes sure that [`write_twins`] can later store this much on a full disk.
pub fn reserve_twins(disk: &dyn Disk, path: &Path, size_bytes: usize) -> io::Result<()> {
    twins(path).iter().try_for_each(|path| {
        let file = disk.open(path, Open::Create)?;
        let old_bytes = file.size()?;
        if old_bytes >= size_bytes as u64 {
            return Ok(());
        }
        let zeros = vec![0; size_bytes.next_multiple_of(BLOCK_BYTES) - old_bytes as usize];
        file.write_all_at(&zeros, old_bytes)?;
        file.sync()
    })
}

/// Stores `value` durably, in two files. They are overwritten in place, which works on a full disk.
pub fn write_twins<T: Serialize + DeserializeOwned>(
    disk: &dyn Disk,
    path: &Path,
    value: &T,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    let [a, b] = twins(path);
    let mut files = [disk.open(&a, Open::Create)?, disk.open(&b, Open::Create)?];
    if decode::<T>(&*files[1], 0)?.is_none() {
        files.reverse();
        disk.sync_dir(path.parent().unwrap_or(path))?;
    }
    // While one copy is being overwritten, the other must be whole and on the disk.
    files[1].sync()?;
    for file in files {
        let mut padded = bytes.clone();
        if file.size()? < bytes.len() as u64 {
            padded.resize((2 * bytes.len()).next_multiple_of(BLOCK_BYTES), 0);
        }
        file.write_all_at(&padded, 0)?;
        file.sync()?;
    }
    Ok(())
}

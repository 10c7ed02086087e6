//! What must hold of the reader of Kafka's records for any input. The fuzzer and the tests share it.

use stream_cp_native::batch::Batch;
use stream_cp_native::record_format::{Origin, encode, split};

/// The first byte chooses the batch's header, and the rest are its records. If they can be read, they must come back
/// the same from being written and read again. Returns how many were read.
pub fn check(input: &[u8]) -> usize {
    let Some((&choice, bytes)) = input.split_first() else { return 0 };
    let base = [0, 1_700_000_000_000, i64::MAX, i64::MIN][usize::from(choice >> 4 & 3)];
    let origin = Origin {
        topic: "events",
        partition: 0,
        count: if choice == u8::MAX { usize::MAX } else { usize::from(choice & 15) },
        base_offset: base,
        base_timestamp: base,
        append_time: (choice & 64 > 0).then_some(5),
    };
    let Some(batch) = split(bytes, origin, i64::MIN) else { return 0 };
    assert_eq!(batch.len(), origin.count);

    let mut again = Vec::new();
    for part in encode(&batch, 1, 0, 40) {
        assert!(part.bytes.len() <= 40 || part.count == 1);
        let read = split(&part.bytes, Origin { count: part.count, base_offset: 0, ..origin }, 0).unwrap();
        assert!(read.records().map(|record| record.offset).eq(0..part.count as i64));
        again.extend(contents(&read));
    }
    assert_eq!(again, contents(&batch));
    batch.len()
}

fn contents(batch: &Batch) -> Vec<String> {
    let content = |row| {
        let headers: Vec<_> =
            batch.headers(row).map(|(name, value)| (name, value.unwrap_or_default())).collect();
        format!("{:?} {:?} {headers:?}", batch.record(row).key, batch.record(row).value)
    };
    (0..batch.len()).map(content).collect()
}

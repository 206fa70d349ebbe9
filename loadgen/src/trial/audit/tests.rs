use super::*;

/// One producer, whose first ten messages to unit 0 were acked.
fn account(arrivals: &[(u64, Option<u32>)], finish: impl FnOnce(&mut Audit)) -> Account {
    let mut ledger = Ledger::new(1, false);
    ledger.sent(0, 0..12);
    ledger.acked(0, 0..10);
    let mut audit = Audit::new(0, 1);
    for &(sequence, key) in arrivals {
        audit.received(Stamp { producer: 0, sequence, scheduled_ns: 0 }, key);
    }
    audit.drained = true;
    finish(&mut audit);
    settle(&[ledger], &[audit])
}

fn unkeyed(sequences: &[u64]) -> Vec<(u64, Option<u32>)> {
    sequences.iter().map(|&sequence| (sequence, None)).collect()
}

#[test]
fn only_a_promised_message_can_be_lost() {
    let messages = account(&unkeyed(&[0, 1, 2, 4, 5, 6, 7, 8, 11]), |_| {}).messages;
    let expected = Messages { sent: 12, acked: 10, failed: 2, delivered: 9, lost: 2, ..Messages::default() };
    assert_eq!(messages, expected);
}

#[test]
fn a_message_seen_three_times_is_one_duplicated_and_not_reordered() {
    let messages = account(&unkeyed(&[0, 1, 2, 0, 0, 1]), |_| {}).messages;
    assert_eq!((messages.delivered, messages.duplicated, messages.reordered), (3, 2, 0));
}

#[test]
fn every_overtaken_message_is_reordered() {
    assert_eq!(account(&unkeyed(&[3, 0, 1, 2, 4]), |_| {}).messages.reordered, 3);
    assert_eq!(account(&unkeyed(&[1, 2, 3, 0, 4]), |_| {}).messages.reordered, 1);
}

#[test]
fn keyed_messages_are_ordered_only_within_their_key() {
    let (a, b) = (Some(1), Some(2));
    assert_eq!(account(&[(1, b), (0, a), (3, a), (2, b)], |_| {}).messages.reordered, 0);
    assert_eq!(account(&[(2, a), (1, b), (0, a), (3, b)], |_| {}).messages.reordered, 1);
}

#[test]
fn unread_and_expired_messages_are_not_lost() {
    let undrained = account(&unkeyed(&[0, 1]), |audit| audit.drained = false);
    assert_eq!((undrained.messages.lost, undrained.unread, undrained.undrained), (0, 8, true));
    let overtaken = account(&unkeyed(&[0, 6, 7, 8]), |audit| audit.expired = 5);
    assert_eq!((overtaken.messages.lost, overtaken.expired), (1, 5));
}

const ALL: [u64; 10] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9];

/// Lost and unread messages, when a second reading finds only `kept`.
fn recounted(seen: &[u64], removed: u64, kept: &[u64]) -> (u64, u64) {
    let account = account(&unkeyed(seen), |audit| {
        audit.begin_recount(removed);
        let recount = audit.recount.as_mut().unwrap();
        kept.iter().for_each(|&sequence| recount.found(Stamp { producer: 0, sequence, scheduled_ns: 0 }));
    });
    (account.messages.lost, account.unread)
}

#[test]
fn a_recount_overrules_what_the_consumer_saw() {
    assert_eq!(recounted(&ALL, 0, &ALL), (0, 0));
    assert_eq!(recounted(&ALL, 0, &[1, 2, 3, 6, 7, 8]), (4, 0));
    assert_eq!(recounted(&[0, 1, 2, 3, 8, 9], 0, &[0, 1, 4, 5, 6, 8, 9]), (3, 3));
}

#[test]
fn retention_excuses_only_the_head_and_only_as_much_as_it_removed() {
    assert_eq!(recounted(&ALL, 4, &ALL[4..]), (0, 0));
    assert_eq!(recounted(&ALL, 4, &[4, 5, 8]), (3, 0));
    assert_eq!(recounted(&ALL, 4, &[]), (6, 0));
    assert_eq!(recounted(&ALL[1..], 4, &ALL[4..]), (1, 0));
}

#[test]
fn retention_may_have_removed_messages_that_overtook_those_that_it_left() {
    assert_eq!(recounted(&[0, 3, 4, 1, 2, 5, 6, 7, 8, 9], 3, &[1, 2, 5, 6, 7, 8, 9]), (0, 0));
}

#[test]
fn an_unfinished_recount_calls_nothing_lost() {
    let account = account(&unkeyed(&ALL), |audit| {
        audit.begin_recount(0);
        audit.drained = false;
    });
    assert_eq!((account.messages.lost, account.undrained), (0, true));
}

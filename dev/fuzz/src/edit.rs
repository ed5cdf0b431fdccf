//! Changes to a flight's plaintext. Each run has fresh keys, so an input holds changes and not whole flights.

use crate::Seeds;
use crate::input::{Input, field};
use crate::support::reference::{expand, find_extension, message, with_extension};
use crate::support::wiretap::Item;

const MOST_EDITS: usize = 8;

#[derive(Clone, Copy)]
enum Edit {
    Flip,
    /// Replaces a range of a message's body, and keeps its length right.
    Splice,
    Body,
    SetExtension,
    RemoveExtension,
    /// A record's content of any type, after the item and under its key.
    Insert,
    Drop,
    Repeat,
    Swap,
    /// Moves an item under another's key, or into the clear.
    Rekey,
    /// Moves an item and all that follow to the key after a KeyUpdate.
    NextKey,
}

const EDITS: &[Edit] = {
    use Edit::*;
    &[Flip, Splice, Body, SetExtension, RemoveExtension, Insert, Drop, Repeat, Swap, Rekey, NextKey]
};

/// Each edit is its kind, the index of an item, a number and a field.
fn encode(edit: Edit, at: usize, number: u16, bytes: &[u8]) -> Vec<u8> {
    [&[edit as u8, at as u8][..], &number.to_be_bytes(), &field(bytes)].concat()
}

pub fn apply(mut input: Input<'_>, flight: &mut Vec<Item>) {
    // The helpers for extensions trust their input, so they get only messages that no other edit has touched.
    let mut sound: Vec<_> =
        flight.iter().filter(|item| has_extensions(item)).map(|item| item.bytes.clone()).collect();
    for _ in 0..MOST_EDITS {
        if input.0.is_empty() || flight.is_empty() {
            return;
        }
        let (edit, at) = (*input.choose(EDITS), usize::from(input.byte()) % flight.len());
        let (number, bytes) = (input.number(), input.field());
        let (other, item) = (number % flight.len(), flight[at].clone());
        let (kind, body) =
            (item.bytes.first().copied().unwrap_or_default(), item.bytes.get(4..).unwrap_or_default());
        match edit {
            Edit::Flip => {
                let tail = flight[at].bytes.iter_mut().skip(number % item.bytes.len().max(1));
                tail.zip(bytes).for_each(|(byte, mask)| *byte ^= mask);
            }
            Edit::Splice => {
                let (before, after) = body.split_at(number % (body.len() + 1));
                let mut new = Input(bytes);
                let after = after.get(new.byte().into()..).unwrap_or_default();
                flight[at].bytes = message(kind, &[before, new.0, after].concat());
            }
            Edit::Body => flight[at].bytes = message(kind, bytes),
            Edit::SetExtension | Edit::RemoveExtension if sound.contains(&item.bytes) => {
                let body = matches!(edit, Edit::SetExtension).then_some(&bytes[..bytes.len().min(4096)]);
                flight[at].bytes = with_extension(&item.bytes, number as u16, body);
                sound.push(flight[at].bytes.clone());
            }
            Edit::SetExtension | Edit::RemoveExtension => {}
            Edit::Insert => {
                flight.insert(at + 1, Item { content_type: number as u8, bytes: bytes.into(), ..item })
            }
            Edit::Drop => drop(flight.remove(at)),
            Edit::Repeat => flight.insert(other, item),
            Edit::Swap => flight.swap(at, other),
            Edit::Rekey => flight[at].secret = flight.get(number).and_then(|other| other.secret.clone()),
            Edit::NextKey => {
                let next = item.secret.map(|secret| expand(&secret, "traffic upd", b"", 32));
                flight[at..].iter_mut().for_each(|item| item.secret = next.clone());
            }
        }
    }
}

fn has_extensions(item: &Item) -> bool {
    item.is_message() && matches!(item.bytes[0], 1 | 2 | 4)
}

/// No edit, then each kind of edit on each item, with the flight's own bytes as material.
pub fn seeds(flight: &[Item]) -> Seeds {
    let mut seeds = vec![Vec::new()];
    for (at, item) in flight.iter().enumerate() {
        seeds.push(encode(Edit::Body, at, 0, item.bytes.get(4..).unwrap_or_default()));
        seeds.push(encode(Edit::Insert, at, item.content_type.into(), &item.bytes));
        seeds.push(encode(EDITS[(at + item.bytes.len()) % EDITS.len()], at, 5, &[1, 1]));
        // Standard code points, then the range for private use.
        let codes = (0..64).chain(0xff00..=0xffff).filter(|_| has_extensions(item));
        let found = codes.filter_map(|code| Some((code, find_extension(&item.bytes, code)?)));
        seeds.extend(found.map(|(code, body)| encode(Edit::SetExtension, at, code, &body)));
    }
    seeds
}

/// A KeyUpdate after the first item, data under the next key, and close_notify.
pub fn key_update_seed() -> Vec<u8> {
    let insert = |at, content_type, bytes: &[u8]| encode(Edit::Insert, at, content_type, bytes);
    let next_key = encode(Edit::NextKey, 2, 0, &[]);
    [insert(0, 22, &message(24, &[1])), insert(1, 23, b"data"), insert(2, 21, &[1, 0]), next_key].concat()
}

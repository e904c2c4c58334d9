//! Request framing gives the same requests and the same error however its input is split.
#![no_main]

use libfuzzer_sys::fuzz_target;
use millrace::resp::{Limits, OwnedRequest, ProtocolError, RequestReader};

type Requests = Vec<Vec<Vec<u8>>>;

fuzz_target!(|input: &[u8]| {
    let [mode, repeats, seed, text @ ..] = input else {
        return;
    };
    let limits = Limits {
        word_bytes: if mode & 2 == 0 { 1 << 20 } else { 100 },
        is_authenticated: mode & 1 == 0,
    };
    // Repetition reaches the limits, and makes the buffer grow and move, from a short input.
    let text = match mode {
        ..252 => text.to_vec(),
        _ => {
            let (head, tail) = text.split_at(text.len().min(usize::from(*seed)));
            [head, &tail.repeat(usize::from(*repeats))].concat()
        }
    };
    let whole = frame(&text, limits, || usize::MAX);
    let mut rng = fastrand::Rng::with_seed(u64::from(*seed));
    assert_eq!(frame(&text, limits, || 1 << rng.u8(..12)), whole);
    if text.len() < 4096 {
        assert_eq!(frame(&text, limits, || 1), whole);
    }
});

fn frame(
    mut text: &[u8],
    limits: Limits,
    mut piece_len: impl FnMut() -> usize,
) -> (Requests, Option<ProtocolError>) {
    let (mut reader, mut requests) = (RequestReader::default(), Requests::new());
    let most_room = 2 * text.len() + 4096;
    while !text.is_empty() {
        let room = reader.room();
        assert!(!room.is_empty() && room.len() <= 2 * most_room);
        let len = piece_len().min(room.len()).min(text.len());
        room[..len].copy_from_slice(text.split_off(..len).unwrap());
        reader.filled(len);
        loop {
            let request = match reader.next(limits) {
                Ok(Some(request)) => request,
                Ok(None) => break,
                Err(error) => return (requests, Some(error)),
            };
            let words: Vec<_> = request.words().map(<[u8]>::to_vec).collect();
            // These bytes are stored and served as they are, so they must be canonical.
            let canonical = OwnedRequest::from_words(&words);
            assert_eq!(request.len_bytes(), canonical.as_request().len_bytes());
            assert_eq!(
                request.encoded_after(0),
                canonical.as_request().encoded_after(0)
            );
            requests.push(words);
        }
    }
    (requests, None)
}

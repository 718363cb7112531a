//! HPACK's Huffman code, a symbol at a step. httlib's decoder, which goes by a few bits, took a
//! quarter of the time of an HTTP/2 request.

use std::sync::LazyLock;

use httlib_huffman::encoder::table::ENCODE_TABLE;

#[derive(Clone, Copy)]
struct Code {
    /// In the highest bits.
    bits: u32,
    len: u8,
    symbol: u16,
}

struct Codes {
    /// By `bits`.
    all: [Code; 257],
    /// By their first byte, which is the whole of most that text has.
    first: [Code; 256],
}

static CODES: LazyLock<Codes> = LazyLock::new(|| {
    let mut all = std::array::from_fn(|symbol| {
        let (len, bits) = ENCODE_TABLE[symbol];
        Code {
            bits: bits << (32 - len),
            len,
            symbol: symbol as u16,
        }
    });
    all.sort_by_key(|it: &Code| it.bits);
    let first = std::array::from_fn(|byte| starting(&all, (byte as u32) << 24));
    Codes { all, first }
});

/// Any bits begin with some code, and the first code is all zeros.
fn starting(all: &[Code], bits: u32) -> Code {
    all[all.partition_point(|it| it.bits <= bits) - 1]
}

/// None unless it ends in fewer than eight ones, as padding does.
pub fn decode(mut raw: &[u8], text: &mut Vec<u8>) -> Option<()> {
    let (codes, mut window, mut held) = (&*CODES, 0_u64, 0);
    loop {
        while held <= 56
            && let Some(&byte) = raw.split_off_first()
        {
            window |= u64::from(byte) << (56 - held);
            held += 8;
        }
        let code = match codes.first[(window >> 56) as usize] {
            short if short.len <= 8 => short,
            _ => starting(&codes.all, (window >> 32) as u32),
        };
        if code.len > held {
            return (held < 8 && window.leading_ones() == u32::from(held)).then_some(());
        }
        text.push(code.symbol.try_into().ok()?);
        (window, held) = (window << code.len, held - code.len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(raw: &[u8]) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        decode(raw, &mut text).map(|()| text)
    }

    #[test]
    fn any_bytes_come_back_and_wrong_padding_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 0..300 {
            let (text, mut raw) = (Vec::from_iter((0..len).map(|_| random.u8(..))), Vec::new());
            httlib_huffman::encode(&text, &mut raw).unwrap();
            assert_eq!(decoded(&raw), Some(text));
            raw.push(0xff);
            assert_eq!(decoded(&raw), None);
        }
        // `a` with zeros after it, and the end-of-string code.
        assert_eq!((decoded(&[0b0001_1000]), decoded(&[0xff; 4])), (None, None));
    }
}

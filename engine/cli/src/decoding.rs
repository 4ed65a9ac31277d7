//! A file's bytes as UTF-8, with nothing replaced.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

const LONGEST_MARK_BYTES: u64 = 3;
const TEXT_BUFFER_BYTES: usize = 1 << 16;

/// Drops a byte-order mark, and decodes UTF-16 if the mark announces it. Other bytes pass as they
/// are.
pub fn decoded(mut bytes: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    let mut start = Vec::new();
    (&mut bytes).take(LONGEST_MARK_BYTES).read_to_end(&mut start)?;
    let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or((UTF_8, 0));
    let rest = Cursor::new(start.split_off(mark_bytes)).chain(bytes);
    if encoding == UTF_8 {
        return Ok(Box::new(rest));
    }
    Ok(Box::new(Utf16 {
        bytes: BufReader::new(rest),
        offset: mark_bytes as u64,
        decoder: Some(encoding.new_decoder_without_bom_handling()),
        text: Cursor::default(),
    }))
}

struct Utf16<R> {
    bytes: R,
    /// How much of the file has been decoded.
    offset: u64,
    /// `None` once the file has ended.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            let mut text = vec![0; TEXT_BUFFER_BYTES];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            self.bytes.consume(read);
            self.offset += read as u64;
            if is_last {
                self.decoder = None;
            }
            if let DecoderResult::Malformed(length, read_past) = result {
                let offset = self.offset - u64::from(length + read_past);
                let reason = format!("its UTF-16 is broken at byte {offset}; save the file again");
                return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
            }
            text.truncate(written);
            self.text = Cursor::new(text);
        }
        self.text.read(out)
    }
}

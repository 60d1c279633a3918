//! Size errors in const evaluation, where `format!` is not available.

use crate::Extent;

const CAPACITY: usize = 1024;

/// Text in a fixed buffer. What does not fit is dropped.
pub struct Message {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Message {
    const fn new() -> Self {
        Self { bytes: [0; CAPACITY], len: 0 }
    }

    /// `template` with each `#` outside backticks replaced by the next of the `arguments`.
    pub const fn filled(template: &str, mut arguments: &[Extent]) -> Self {
        let mut message = Self::new();
        let mut rest = template.as_bytes();
        let mut quoted = false;
        while let [byte, tail @ ..] = rest {
            quoted ^= *byte == b'`';
            if let (b'#', false, [argument, others @ ..]) = (*byte, quoted, arguments) {
                message.extent(*argument);
                arguments = others;
            } else {
                message.byte(*byte);
            }
            rest = tail;
        }
        message
    }

    /// The text.
    pub const fn as_str(&self) -> &str {
        let mut len = self.len;
        loop {
            // A full buffer may end inside a character.
            if let Ok(text) = str::from_utf8(self.bytes.split_at(len).0) {
                return text;
            }
            len -= 1;
        }
    }

    const fn byte(&mut self, byte: u8) {
        if self.len < CAPACITY {
            self.bytes[self.len] = byte;
            self.len += 1;
        }
    }

    const fn text(&mut self, text: &str) {
        let mut rest = text.as_bytes();
        while let [byte, tail @ ..] = rest {
            self.byte(*byte);
            rest = tail;
        }
    }

    const fn extent(&mut self, extent: Extent) {
        let Extent::Known(value) = extent else { return self.byte(b'_') };
        if value < 0 {
            self.byte(b'-');
        }
        self.digits(value.unsigned_abs());
    }

    const fn digits(&mut self, value: u128) {
        if value >= 10 {
            self.digits(value / 10);
        }
        self.byte(b'0' + (value % 10) as u8);
    }
}

/// The const form of `Rule::NonNegative`.
#[track_caller]
pub const fn require(value: Extent, template: &str, arguments: &[Extent]) {
    if let Extent::Known(..0) = value {
        panic!("{}", Message::filled(template, arguments).as_str());
    }
}

/// The const form of `Rule::Agree`: the subject, the first known size and its place.
pub struct Agreement(pub &'static str, pub Extent, pub &'static str);

impl Agreement {
    /// Adds a source, and panics if it disagrees.
    #[track_caller]
    pub const fn and(self, size: Extent, place: &'static str) -> Self {
        let Self(subject, first, first_place) = self;
        match (first, size) {
            (Extent::Known(a), Extent::Known(b)) if a != b => {
                let mut message = Message::new();
                message.text(subject);
                message.text(" is ");
                message.extent(first);
                message.text(" ");
                message.text(first_place);
                message.text(" but ");
                message.extent(size);
                message.text(" ");
                message.text(place);
                panic!("{}", message.as_str())
            }
            (Extent::Known(_), _) => self,
            _ => Self(subject, size, place),
        }
    }
}

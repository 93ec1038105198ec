//! The messages of logical replication, in version 1 of the `pgoutput` protocol.

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Null,
    /// A large value that an update left as it was.
    Unchanged,
    Text(&'a str),
}

pub(crate) type Tuple<'a> = Vec<Value<'a>>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    /// A table's columns in the changes that follow, each with its type and that one's modifier.
    Relation(u32, Vec<(&'a str, (u32, i32))>),
    /// An update has its `old` row only if its identity changed, or is the whole row.
    Change {
        relation: u32,
        old: Option<Tuple<'a>>,
        new: Option<Tuple<'a>>,
    },
    Truncate(Vec<u32>),
    /// One that changes no row.
    Other,
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn name(&mut self) -> Option<&'a str> {
        let len = self.0.iter().position(|&byte| byte == 0)?;
        str::from_utf8(&self.0.split_off(..=len)?[..len]).ok()
    }

    fn columns<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..u16::from_be_bytes(self.take()?))
            .map(|_| read(self))
            .collect()
    }

    /// The tuple after one of these tags, if such a tag comes next.
    fn tuple(&mut self, tags: &[u8]) -> Option<Option<Tuple<'a>>> {
        if self.0.first().is_none_or(|tag| !tags.contains(tag)) {
            return Some(None);
        }
        self.take::<1>()?;
        let value = |own: &mut Self| match own.take()? {
            [b'n'] => Some(Value::Null),
            [b'u'] => Some(Value::Unchanged),
            [b't'] => own
                .number()
                .and_then(|len| own.0.split_off(..len as usize))
                .and_then(|text| str::from_utf8(text).ok())
                .map(Value::Text),
            _ => None,
        };
        self.columns(value).map(Some)
    }
}

/// `None` if it is no such message.
pub(crate) fn parse(message: &[u8]) -> Option<Message<'_>> {
    let mut bytes = Bytes(message);
    let message = match bytes.take()? {
        [b'R'] => {
            let (relation, ..) = (
                bytes.number()?,
                bytes.name()?,
                bytes.name()?,
                bytes.take::<1>()?,
            );
            let column = |own: &mut Bytes<'_>| own.take::<1>().map(drop);
            Message::Relation(
                relation,
                bytes.columns(|own| {
                    column(own).and_then(|()| {
                        Some((own.name()?, (own.number()?, own.number()?.cast_signed())))
                    })
                })?,
            )
        }
        [b'I' | b'U' | b'D'] => Message::Change {
            relation: bytes.number()?,
            old: bytes.tuple(b"KO")?,
            new: bytes.tuple(b"N")?,
        },
        [b'T'] => {
            let (count, _) = (bytes.number()?, bytes.take::<1>()?);
            Message::Truncate((0..count).map(|_| bytes.number()).collect::<Option<_>>()?)
        }
        [b'B' | b'C' | b'O' | b'Y' | b'M'] => return Some(Message::Other),
        _ => return None,
    };
    bytes.0.is_empty().then_some(message)
}

//! The field that arrays make, where a format gives each row a shape of its own.

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Dtype, Field};
use crate::formats::foreign::check_field;

/// The arrays of the rows so far.
#[derive(Default)]
pub(in crate::formats) struct Shapes {
    /// The first that has any elements, or else the first.
    first: Option<(Dtype, Vec<u64>)>,
    pub varies: bool,
}

fn in_words(dtype: Dtype, shape: &[u64]) -> String {
    if shape.is_empty() { format!("one {dtype}") } else { format!("{dtype} {}", text::shape(shape)) }
}

impl Shapes {
    pub(in crate::formats) fn add(&mut self, dtype: Dtype, shape: &[u64]) -> Result<()> {
        self.varies |= shape.first() == Some(&0);
        match &self.first {
            // An empty list does not show what it is a list of.
            Some((_, first)) if shape == [0] && !first.is_empty() => {}
            Some((known, first)) if first != &[0] || shape.is_empty() => {
                if *known != dtype || first.get(1..) != shape.get(1..) {
                    let [own, others] = [in_words(dtype, shape), in_words(*known, first)];
                    return Err(Error::failed(format!(
                        "it is {own} where earlier rows are {others}, and only the first axis may vary"
                    )));
                }
                self.varies |= first != shape;
            }
            _ => self.first = Some((dtype, shape.to_vec())),
        }
        Ok(())
    }

    pub(in crate::formats) fn field(&self, name: &str) -> Result<Field> {
        let field = match &self.first {
            Some((dtype, shape)) if self.varies => Field::ragged_array(name, *dtype, &shape[1..]),
            Some((dtype, shape)) => Field::array(name, *dtype, shape),
            None => return Err(Error::invalid("it has no rows")),
        };
        check_field(&field).map(|()| field)
    }
}

/// Fails unless an array of this kind can be a row of `field`.
pub(in crate::formats) fn expect(field: &Field, dtype: Dtype, shape: &[u64]) -> Result<()> {
    let fits = match field.ragged() {
        Some((own, rest)) => shape == [0] || own == dtype && shape.get(1..) == Some(rest),
        None => field.dtype() == Some(dtype) && field.shape() == shape,
    };
    if fits {
        Ok(())
    } else {
        Err(Error::failed(format!("it is {}, and does not fit {field}", in_words(dtype, shape))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_axis_may_vary() {
        let field = |shapes: &[&[u64]]| {
            let mut seen = Shapes::default();
            shapes.iter().try_for_each(|shape| seen.add(Dtype::I16, shape))?;
            seen.field("a").map(|field| field.to_string())
        };
        assert_eq!(field(&[&[3, 2], &[3, 2]]).unwrap(), "a (i16, 3x2)");
        assert_eq!(field(&[&[0], &[3, 2], &[0], &[3, 2]]).unwrap(), "a (i16, Nx2)");
        assert_eq!(field(&[&[0], &[0]]).unwrap(), "a (i16, N)");
        for shapes in [[&[3_u64, 2][..], &[3, 1]], [&[], &[1]], [&[], &[0]], [&[0], &[]]] {
            assert!(field(&shapes).unwrap_err().to_string().contains("only the first axis may vary"));
        }
    }
}

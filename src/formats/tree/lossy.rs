//! A tree whose arrays lose what `--max-error` allows.

use std::sync::Arc;

use itertools::Itertools;

use super::{Array, Tree};
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::data::{Bound, Codec, Filter, Loss, ValueType, boxes, tiles};
use crate::formats::container::last_part;

/// The bytes that are read at once to find an array's least and greatest value.
const SLAB: u64 = 16 << 20;
const SMALL: u64 = 1 << 20;

/// Along a dimension that can grow, NetCDF gives each time of a coordinate a chunk, which would weigh on a small store.
fn join_chunks(array: &mut Array) {
    let is_small = (1..SMALL).contains(&array.geometry.bytes(array.shape()));
    if is_small && array.layout.chunk.is_some() && array.layout.shard.is_none() {
        array.layout.chunk = Some(array.shape().to_vec());
    }
}

fn plan(array: &Array, bound: &Bound, codec: Option<Codec>) -> Result<Loss> {
    let mut rounding = Loss::rounding(bound, Some(&array.value_type), &array.variable, &array.geometry.fill)?;
    rounding.is_shuffled = !codec.unwrap_or(array.layout.codec).is_pcodec();
    rounding.or_packing(None, |loss| {
        let source = (array.open)()?;
        let slabs = tiles::pieces(&tiles::cut(&boxes::whole(array.shape()), &array.geometry.slab(SLAB)));
        slabs.iter().try_fold(None, |so_far, slab| loss.extent(&source.values(slab)?, so_far)).context(|| &array.name)
    })
}

impl Tree {
    /// Puts each bound on its array, for a store of `format` with any `codec` that was asked for. The losses count their
    /// errors as the arrays are read.
    pub(crate) fn allow(&mut self, bounds: &[Bound], format: &str, codec: Option<Codec>) -> Result<Vec<Arc<Loss>>> {
        let describing = self.describing().into_iter().map(str::to_owned).collect_vec();
        let describes = |path: &str| describing.iter().any(|name| name == last_part(path));
        self.arrays.iter_mut().filter(|array| !bounds.is_empty() && describes(&array.name)).for_each(join_chunks);
        let mut losses = Vec::new();
        for bound in bounds {
            let names = self.arrays.iter().map(|array| &array.name).collect_vec();
            let index = names.iter().position(|name| **name == bound.name);
            let index = index.or_else(|| names.iter().positions(|name| bound.is_for(name)).exactly_one().ok());
            let index = index.ok_or_else(|| bound.refusal(text::unknown("array", &bound.name, &names)))?;
            if describes(names[index]) {
                return Err(bound.refusal(Loss::COORDINATE));
            }
            let mut array = self.arrays[index].clone();
            let loss = Arc::new(plan(&array, bound, codec)?);
            let (usual, filter) = Loss::usual_coding(format);
            if array.layout.codec == Codec::None && array.layout.obstacle.is_none() {
                array.layout.codec = usual;
            }
            if array.layout.filter == Filter::None {
                array.layout.filter = filter;
            }
            array.variable = loss.variable.clone();
            self.notes.push(loss.note());
            losses.push(loss.clone());
            let fill = loss.of_fill(&array.geometry.fill);
            let value_type = ValueType::Number(loss.dtype);
            self.arrays[index] = array.changed_with_fill(value_type, Arc::new(move |bytes| loss.apply(bytes)), fill);
        }
        Ok(losses)
    }
}

//! `--max-error`, and pcodec.

use crate::support::holds;

#[test]
fn floats_of_any_type_and_size_stay_within_their_bounds_and_gaps_stay_gaps() {
    holds("lossy", "any_floats");
}

#[test]
fn a_climate_model_shrinks_and_keeps_all_else() {
    holds("lossy", "climate");
}

#[test]
fn the_bound_on_packed_data_counts_from_its_values() {
    holds("lossy", "packed_already");
}

#[test]
fn netcdf_masks_the_same_values_as_before() {
    holds("lossy", "masks_of_netcdf");
}

#[test]
fn rows_are_rounded_in_their_own_types() {
    holds("lossy", "rows");
}

#[test]
fn a_bound_that_cannot_be_kept_or_is_on_no_data_is_refused() {
    holds("lossy", "refusals");
}

#[test]
fn pcodec_is_read_and_written_as_zarr_python_does() {
    holds("lossy", "pcodec_both_ways");
}

#[test]
fn advice_quotes_the_size_and_the_errors_of_its_command() {
    holds("lossy", "advice");
}

"""Scientific files as their own libraries write them, and those libraries' view of what we made of them."""

import sys
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(15)


def climate(start=0, units="K", north=60.0):
    import xarray as xr

    values = 282.5 + 10 * RANDOM.standard_normal((12, 9, 14))
    values[RANDOM.random(values.shape) < 0.1] = np.nan
    days = np.datetime64("2001-01-01", "ns") + np.arange(start, start + 12) * np.timedelta64(1, "D")
    return xr.Dataset(
        {"tas": (("time", "lat", "lon"), values, {"units": units, "long_name": "Température à 2 m"})},
        {
            "time": days,
            "lat": ("lat", np.linspace(20, north, 9, dtype="f4"), {"units": "degrees_north"}),
            "lon": ("lon", np.arange(14) * 2.5, {"units": "degrees_east"}),
            "height": ((), 2.0, {"units": "m"}),
        },
        {"title": "A test", "version": 3},
    )


def save(data, name, scale=0.01, gap=-32767, **more):
    packing = {"dtype": "i2", "scale_factor": scale, "add_offset": 280.0, "_FillValue": gap}
    encoding = {"tas": packing, "time": {"units": "days since 2000-01-01", "dtype": "i4"}}
    if name.endswith(".zarr"):
        data.to_zarr(name, encoding=encoding, consolidated=False, **more)
    else:
        data.to_netcdf(name, encoding=encoding, **more)


def write_climate():
    data = climate()
    save(data, "four.nc", engine="netcdf4")
    save(data, "h5netcdf.nc", engine="h5netcdf")
    save(data, "classic.nc", format="NETCDF3_CLASSIC", unlimited_dims=["time"])
    save(data, "wide.nc", format="NETCDF3_64BIT")
    save(data, "two.zarr", zarr_format=2)
    save(data, "three.zarr", zarr_format=3)
    save(climate(12), "later.nc")
    save(climate(12), "scale.nc", scale=0.02)
    save(climate(12), "gap.nc", gap=-9999)
    save(climate(12, units="degC"), "units.nc")
    save(climate(12, north=61), "grid.nc")
    save(data.assign(pr=data.tas.astype("f4") / 1000), "both.nc")


def same_climate(sources, *stores):
    import xarray as xr

    wanted = xr.concat([xr.load_dataset(source) for source in sources.split("+")], "time", data_vars="all")
    assert np.isnan(wanted.tas).any() and abs(wanted.tas.mean() - 282.5) < 1
    for store in stores:
        zarr = {"engine": "zarr", "consolidated": False}
        for how in [zarr] if store.endswith(".zarr") else [{"engine": "netcdf4"}, {"engine": "h5netcdf"}]:
            found = xr.load_dataset(store, **how)
            found.attrs = {key: value for key, value in found.attrs.items() if not key.startswith("arraybench_")}
            xr.testing.assert_identical(found, wanted)
            assert found.tas.encoding["dtype"] == "i2", store


def write_volumes():
    import nibabel as nib
    import tifffile
    import zarr

    def volume(shape, dtype):
        return RANDOM.integers(0, 120, shape).astype(dtype)

    Path("in").mkdir()
    affine = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
    nib.save(nib.Nifti1Image(volume((5, 6, 7), "u1"), affine), "in/plain.nii")
    nib.save(nib.Nifti1Image(volume((5, 6, 7, 3), "f4"), affine), "in/series.nii.gz")
    swapped = nib.Nifti1Image(volume((5, 6, 7), "i2"), affine, nib.Nifti1Header(endianness=">"), dtype="i2")
    swapped.set_qform(affine, 1)
    swapped.set_sform(None, 0)
    nib.save(swapped, "in/swapped.nii")
    nib.save(nib.Nifti1Image(volume((5, 6, 7), "f8") / 7 - 3, affine, dtype="i2"), "in/packed.nii.gz")

    gray = {"photometric": "minisblack"}
    tifffile.imwrite("in/pages.tif", volume((5, 6, 7), "u2"), metadata=None, **gray)
    tifffile.imwrite("in/shaped.tif", volume((2, 5, 6, 7), "f4"), compression="zlib", **gray)
    tifffile.imwrite("in/tiled.tif", volume((3, 40, 50), "i2"), tile=(16, 16), bigtiff=True, byteorder=">", **gray)
    tifffile.imwrite("in/predicted.tif", volume((5, 6, 7), "u2"), compression="zlib", predictor=True, **gray)
    tifffile.imwrite("in/rgb.tif", volume((5, 6, 7, 3), "u1"), photometric="rgb")
    tifffile.imwrite("in/planar.tif", volume((5, 3, 6, 7), "u1"), photometric="rgb", planarconfig="separate")
    tifffile.imwrite("in/white.tif", volume((5, 6, 7), "u1"), photometric="miniswhite")
    tifffile.imwrite("in/imagej.tif", volume((2, 5, 2, 6, 7), "u2"), imagej=True, metadata={"axes": "TZCYX"})
    tifffile.imwrite("in/long.tif", volume((5, 6, 7), "u2"), imagej=True, truncate=True, metadata={"axes": "ZYX"})
    tifffile.imwrite("in/stack.ome.tif", volume((2, 5, 6, 7), "u2"), metadata={"axes": "CZYX"}, **gray)

    for version in (2, 3):
        level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 2, 0.5, 0.5]}]}
        axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
        axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
        ome = {"multiscales": [{"axes": axes, "datasets": [level]}]}
        attributes = ome if version == 2 else {"ome": ome | {"version": "0.5"}}
        group = zarr.create_group(f"in/ome{version}.zarr", zarr_format=version, attributes=attributes)
        group.create_array("0", data=volume((1, 1, 5, 6, 7), "u2"), chunks=(1, 1, 2, 4, 4))


def same_volumes():
    import nibabel as nib
    import tifffile
    import xarray as xr
    import zarr

    for source in Path("in").iterdir():
        store = f"out/{source.name}.zarr"
        found = zarr.open_array(f"{store}/image", mode="r")
        if ".nii" in source.name:
            image, decoded = nib.load(source), xr.load_dataset(store, engine="zarr", consolidated=False).image
            wanted = image.dataobj.get_unscaled()
            np.testing.assert_allclose(decoded, image.get_fdata(), atol=1e-5)
            np.testing.assert_allclose(np.reshape(found.attrs["affine"], (4, 4)), image.affine, atol=1e-5)
        elif source.suffix == ".tif":
            wanted = tifffile.imread(source)
        else:
            wanted = zarr.open_array(source / "0", mode="r")[0, 0]
            depth = xr.load_dataset(store, engine="zarr", consolidated=False).z
            assert (depth.values.tolist(), depth.units) == ([0, 2, 4, 6, 8], "micrometer")
        assert found.dtype == wanted.dtype.newbyteorder("="), source
        np.testing.assert_array_equal(found[:], wanted.astype(found.dtype), str(source), strict=True)


def same_array(source, *stores):
    import h5py
    import hdf5plugin  # noqa: F401
    import tiledb
    import zarr

    wanted = np.load(source)
    for store in stores:
        if store.endswith(".h5"):
            found = h5py.File(store)["image"][:]
        elif store.endswith(".zarr"):
            found = zarr.open_array(f"{store}/image", mode="r")[:]
        else:
            found = tiledb.open(f"{store}/image")[:]["image"]
        np.testing.assert_array_equal(found, wanted, store, strict=True)


globals()[sys.argv[1]](*sys.argv[2:])

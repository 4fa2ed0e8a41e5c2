//! Files as people and their tools save them: each gives the right values and says what it did, or names the cause.

use serde_json::json;

use crate::images::{png, shades};
use crate::support::{ARRAYBENCH, Place};

fn holds(function: &str) {
    Place::new().python("tests/python/saved.py", &format!("{ARRAYBENCH} {function}")).exits(0);
}

#[test]
fn npy_gives_what_numpy_gives() {
    holds("npy");
}

#[test]
fn hdf5_gives_what_h5py_gives() {
    holds("hdf5");
}

#[test]
fn zarr_gives_what_zarr_python_gives() {
    holds("zarr_arrays");
}

#[test]
fn labels_are_taken_as_they_come() {
    holds("labels");
}

#[test]
fn tables_of_pandas_numpy_and_r_give_their_values() {
    holds("tables");
}

#[test]
fn images_give_what_pillow_gives() {
    holds("images");
}

#[test]
fn a_table_of_pixels_says_what_it_took_and_what_it_passed_over() {
    let place = Place::new();
    for (text, options, image, said) in [
        ("Digits\nlabel,x,y\n1,10,20\n2,30,40\n", "", &[10, 20, 30, 40][..], "above the rows, passed over: 1 (line 1)"),
        ("label,x,y\n1,10,20\n", "", &[10, 20], "pixels: 2 columns, from 'x' to 'y'; labels: column 'label'"),
        ("label,x\n1,20\n,\n3,40\n", "", &[20, 40], "only empty cells, passed over: 1 (line 3)"),
        (",Unnamed: 0,x,y\n0,0,10,20\n", "", &[10, 20], "passed over as row numbers: 2 (1, 'Unnamed: 0')"),
        ("x y\n1 10 20\n2 30 40\n", "", &[10, 20, 30, 40], "spaces between the cells, and the header on line 1"),
        ("id,x\n7,20\n", "", &[20], "1 row of image (u8, 1), id (u8)"),
        ("1,9\n2,9\n3,9\n4,9\n5,9\n", "--rows 1 --shape 2", &[1, 9], "no header"),
        ("id,x,use\n7,20,train\n", "--ignore-columns ID,3", &[20], "other columns, passed over: 2 ('id', 'use')"),
        ("label,x\ncat,1\nTotal,1\n", "", &[1], "line 3 is the total of the other rows"),
        ("target,1,2\nnoise,3,4\ntarget,5,6\n", "--label-column first", &[1, 2, 3, 4, 5, 6], "and no header"),
        ("\"\",\"x\"\n\"1\",5\n", "", &[5], "the header on line 1"),
        ("x,label\n8,\"a|b\"\n9,\"c|d\"\n", "", &[8, 9], "',' between the cells"),
        ("0\n7\n", "", &[0, 7], "if the first row numbers the columns, pass --header true"),
        ("label,x\n02,5\n2,6\n", "--keep-labels *", &[5, 6], "2 classes: 0 = 02, 1 = 2"),
        ("label,x\ncat,5\nNA,6\n", "--keep-labels cat,NA", &[5, 6], "2 classes: 0 = NA, 1 = cat"),
        ("a,b\nTRUE,FALSE\n", "", &[1, 0], "1 row of image (u8, 2)"),
        ("label,x\n\"two\nlines\",5\n", "", &[5], "quotes span several lines: 1 (line 2)"),
        ("label,x\ncafe\u{301},5\ncaf\u{e9},6\n", "", &[5, 6], "1 class: 0 = café"),
    ] {
        place.write("t.csv", text);
        let (ran, found, _) = place.understood(&format!("--data t.csv {options}"));
        assert_eq!(found, image, "{text}");
        ran.says(said);
    }
    place.write("t.csv", "x;y\n0,5;1,250\n");
    assert_eq!(place.understood("--data t.csv").1, [0.5_f64, 1.25].map(f64::to_le_bytes).concat());

    place.write("t.csv", "x,y\nNA,2\n3,\n4,\n");
    let (ran, values, _) = place.understood("--data t.csv");
    ran.says("read as NaN: 3 (the first on line 2)");
    assert_eq!(values, [f64::NAN, 2.0, 3.0, f64::NAN, 4.0, f64::NAN].map(f64::to_le_bytes).concat());
}

#[test]
fn a_doubt_or_another_kind_of_file_is_named_with_its_way_out() {
    let place = Place::new();
    let pointer = b"version https://git-lfs.github.com/spec/v1\nsize 1\n";
    for (bytes, options, named) in [
        (&b"x,label\n1,cat\n2,\"dog\n3,cat\n"[..], "", "line 3 opens a quote"),
        (b"x,label\n1,\"dog\n2,\"cat\"\n3,cat", "", "line 2 opens a quote"),
        (b"x;y\n0,5;1.250\n", "", "'1.250' has a point that may mark decimals or thousands"),
        (b"x,y\n1,?\n", "", "write nan for a missing value"),
        (b"x,y\n1,2\n", "--ignore-columns z", "unknown --ignore-columns 'z'"),
        (b"esp\xe8ce,x\nchat,2\n", "--label-column espèce", "--encoding windows-1252"),
        (b"label,x\n\xe9meu,2\n", "", "line 2 is not UTF-8"),
        (b"target\nnoise\ntarget\n", "", "may name a column or be a value; pass --header"),
        (b"x,y\n1,2\n", "--skip-bad", "the data has no images"),
        (pointer, "", "git lfs pull"),
        (b"<!DOCTYPE html>\n<p>Not found", "", "a web page"),
        (b"MATLAB 5.0 MAT-file\0\x01IM", "", "-v7.3"),
        (b"\x80\x04\x95\x05\0", "", "a Python pickle"),
        (b"BZh91AY&SY\x01", "", "bzip2; unpack it first"),
        (b"GIF89a\x01\0\x01\0", "", "an image in GIF"),
    ] {
        place.write("file", bytes);
        place.refuses(&format!("--data ./file {options}"), named);
    }
    place.write("clone/train.parquet", pointer);
    place.refuses("--data clone", "train.parquet: it is a Git LFS pointer");
}

#[test]
fn the_first_row_of_a_list_of_images_is_never_lost() {
    let place = Place::new();
    for (name, shade) in [("a", 1), ("b", 2), ("e\u{301}", 3)] {
        place.write(&format!("photos/{name}.png"), png(shade));
    }
    for (text, options, labels) in [
        ("a.png,target\nb.png,noise\né.png,target\n", "", [1, 0, 1]),
        ("a.png dog\nb.png cat\né.png dog\n", "", [1, 0, 1]),
        ("photo,kind\na.png,dog\nb.png,cat\né.png,dog\n", "", [1, 0, 1]),
        (
            "\"photo\" \"kind\"\n\"x\" \"a.png\" \"dog\"\n\"y\" \"b.png\" \"cat\"\n\"z\" \"é.png\" \"dog\"\n",
            "",
            [1, 0, 1],
        ),
        ("3\nFurry Young\na.png  1 0\nb.png  2 0\né.png  1 0\n", "--label-column Furry", [1, 2, 1]),
        ("file,file,label\na.png,b.png,4\nb.png,a.png,5\né.png,a.png,6\n", "--ignore-columns 2", [4, 5, 6]),
    ] {
        place.write("t.csv", text);
        let found = shades(&place, &format!("photos --labels t.csv {options}"));
        assert_eq!((&found.0[..], &found.1[..]), (&[1, 2, 3][..], &labels[..]), "{text}");
    }
    for (text, named) in [
        ("a.png,NA\nb.png,1\n", "row 0 is 'NA'"),
        ("a.png,\nb.png,1\na.png,2\n", "line 1 has no label"),
        ("file,file,label\na.png,b.png,4\n", "two columns are named"),
    ] {
        place.write("t.csv", text);
        place.refuses("--data photos --labels t.csv", named);
    }
}

fn coco(rows: &[(&str, u8)], category: &str) -> String {
    let images = rows.iter().enumerate().map(|(id, (name, _))| json!({"id": id, "file_name": name}));
    let annotations = rows.iter().enumerate().map(|(id, (_, class))| json!({"image_id": id, "category_id": class}));
    let categories = json!([{"id": 1, "name": category}, {"id": 2, "name": "stork"}]);
    json!({"images": images.collect::<Vec<_>>(), "annotations": annotations.collect::<Vec<_>>(), "categories": categories})
        .to_string()
}

#[test]
fn skip_bad_lists_each_damaged_image_and_keeps_the_others_with_their_labels() {
    let place = Place::new();
    let rows = [("1/a.png", 1), ("1/b.png", 1), ("2/c.png", 2), ("2/d.png", 2)];
    for ((name, _), bytes) in rows.iter().zip([png(1)[..40].to_vec(), png(2), Vec::new(), png(4)]) {
        place.write(&format!("photos/{name}"), bytes);
    }
    place.write("t.csv", rows.map(|(name, class)| format!("{name},{class}\n")).concat());
    place.write("c.json", coco(&rows, "heron"));
    place.run_python(
        "import pathlib, pyarrow, pyarrow.parquet\n\
         files = [path.read_bytes() for path in sorted(pathlib.Path('photos').glob('*/*'))]\n\
         pyarrow.parquet.write_table(pyarrow.table({'image': files, 'label': pyarrow.array([1, 1, 2, 2], 'uint8')}), 'p.parquet')",
    );
    for data in ["photos", "photos --labels t.csv", "photos --labels c.json", "p.parquet"] {
        place.refuses(&format!("--decode --data {data}"), "--skip-bad leaves such images out");
        let (found, labels, said) = shades(&place, &format!("{data} --skip-bad"));
        assert_eq!((found, labels), (vec![2, 4], vec![1, 2]), "{data}");
        for note in ["left out: row 0", "the image is cut off", "left out: row 2", "leaves out 2 of 4 rows"] {
            assert!(said.contains(note), "{said}");
        }
    }
    assert_eq!(place.understood("--data photos --skip-bad --keep-labels 2").1, png(4));
}

#[test]
fn coco_files_do_not_merge_what_is_different() {
    let place = Place::new();
    place.write("a/1.png", png(1));
    place.write("b/1.png", png(2));
    place.write("one.json", coco(&[("a/1.png", 1), ("b/1.png", 2), ("a/1.png", 2)], "heron"));
    place.write("two.json", coco(&[("b/1.png", 1)], "crane"));
    let (found, labels, said) = shades(&place, "one.json");
    assert!(
        found == [1, 2, 1] && labels == [1, 2, 2] && said.contains("more than once, each time as a row: 1 (a/1.png)")
    );
    place.refuses("--data one.json --data two.json", "category 1 is 'heron' in one.json and 'crane' in two.json");
    place.run_python("import numpy, os; os.mkdir('vectors'); numpy.save('vectors/1', numpy.ones(3))");
    place.refuses("--data one.json --embeddings vectors", "a/1.png and b/1.png would share the embedding");
}

//! Folders of images, label tables and COCO JSON.

use image::{GrayImage, ImageFormat};
use serde_json::{Value, json};

use crate::support::Place;

/// A picture of one shade.
fn picture(shade: u8, side: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    GrayImage::from_pixel(side, side, [shade].into()).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub(crate) fn png(shade: u8) -> Vec<u8> {
    picture(shade, 2, ImageFormat::Png)
}

/// The shade of each row, and its label.
pub(crate) fn shades(place: &Place, data: &str) -> (Vec<u8>, Vec<u8>, String) {
    let (ran, image, label) = place.understood(&format!("--decode --data {data}"));
    (image.into_iter().step_by(4).collect(), label, ran.stderr)
}

#[test]
fn class_folders_are_read_by_content_and_past_litter() {
    let place = Place::new();
    let jpeg = picture(128, 2, ImageFormat::Jpeg);
    for (name, bytes) in
        [("cat/1.png", png(1)), ("cat/2.JPG", jpeg.clone()), ("dog/deep/3", png(3)), ("dog/4.jpg", png(4))]
    {
        place.write(&format!("pets/{name}"), bytes);
    }
    for litter in [".DS_Store", "cat/.DS_Store", "cat/._1.png", "__MACOSX/cat/1.png", "dog/Thumbs.db", "README"] {
        place.write(&format!("pets/{litter}"), "litter");
    }
    let (found, labels, said) = shades(&place, "pets");
    assert_eq!((found, labels), (vec![1, 128, 4, 3], vec![0, 0, 1, 1]));
    assert!(said.contains("0 = cat, 1 = dog") && said.contains("other files, passed over: 1 (README)"), "{said}");
    assert_eq!(place.understood("--data pets").1, [png(1), jpeg.clone(), png(4), png(3)].concat());
    assert_eq!(shades(&place, "pets --keep-labels dog").0, [4, 3]);

    let mut flipped = png(5);
    flipped[44] ^= 1;
    for (bytes, options, named) in [
        (png(5)[..50].to_vec(), "", "row 2, pets/cat/9.png: the image is cut off"),
        (flipped, "", "row 2, pets/cat/9.png: the image is cut off or damaged"),
        (jpeg[..jpeg.len() - 3].to_vec(), "--decode", "row 2, pets/cat/9.png: the image is cut off"),
        (b"<html>".to_vec(), "", "it is a web page"),
        (b"404".to_vec(), "", "not a PNG or JPEG"),
        (picture(5, 3, ImageFormat::Png), "--decode", "mixed sizes"),
    ] {
        place.write("pets/cat/9.png", bytes);
        place.refuses(&format!("--data pets {options}"), named);
    }
    place.write("pets/loose.png", png(6));
    place.refuses("--data pets", "'loose.png' is in no class folder");
}

fn with_images() -> Place {
    let place = Place::new();
    for shade in 1..=3 {
        place.write(&format!("set/img/{shade}.png"), png(shade));
    }
    place.write("secret.png", png(9));
    std::os::unix::fs::symlink("../../secret.png", place.path("set/img/link.png")).unwrap();
    place
}

#[test]
fn a_label_table_reads_alike_however_it_was_saved() {
    let place = with_images();
    let clean = "image,label\n2.png,dog\n1.png,cat\n3.png,dog\n";
    for (table, options) in [
        (clean.to_owned(), ""),
        (format!("\u{feff}Pets of 2024\r\n\r\n{}", clean.replace(',', ";").replace('\n', "\r\n\r\n")), ""),
        (clean.replace(',', "\t").replace(".png", ""), ""),
        (clean.replace("image,label\n", ""), ""),
        ("species,File\n\"dog\",2.png\ncat,.\\1.png\ndog, 3.png".to_owned(), ""),
        ("id,who,species\n2,x,dog\n1,y,cat\n3,z,dog".to_owned(), "--label-column species"),
    ] {
        place.write("set/labels.csv", &table);
        for data in ["set/img --labels set/labels.csv", "set/labels.csv --image-dir set/img"] {
            let (found, labels, _) = shades(&place, &format!("{data} {options}"));
            assert_eq!((found, labels), (vec![2, 1, 3], vec![1, 0, 1]), "{table}");
        }
    }
}

#[test]
fn a_label_table_refuses_conflicts_and_missing_files_and_stays_in_its_folder() {
    let place = with_images();
    place.write("set/labels.csv", "image,label\nimg/1.png,emu\nimg/1.png,cat\nimg/1.png,cat\nimg/2.png,dog\nimg/2.png,cat\nimg/7.png,cat\nimg/3.png,emu");
    place.refuses("--data set/labels.csv --keep-labels cat,dog", "line 6: 'img/2.png' has the labels 'dog' and 'cat'");
    place.refuses("--data set/labels.csv --keep-labels cat", "line 7: 'img/7.png' is missing from set");
    let (found, labels, said) = shades(&place, "set/labels.csv --keep-labels cat,dog --skip-bad");
    assert_eq!((found, labels), (vec![1], vec![0]));
    for note in [
        "repeat an image and its label, left out: 1 (img/1.png)",
        "left out: 'img/2.png' has the labels",
        "left out: 1 (img/7.png)",
    ] {
        assert!(said.contains(note), "{said}");
    }
    for name in ["../secret.png", "img/../../secret.png", "img/link.png", place.path("secret.png").to_str().unwrap()] {
        place.write("set/labels.csv", format!("image,label\nimg/1.png,a\n{name},b\n"));
        place.refuses("--data set/labels.csv", "line 3: '");
        place.write("set/coco.json", json!({"images": [{"id": 1, "file_name": name}]}).to_string());
        place.refuses("--data set/coco.json", "leads outside");
    }
}

const COCO: &str = r#"{
  "annotations": [{"id": 1, "image_id": 30, "category_id": 7}, {"id": 2, "image_id": "10", "category_id": 5}, {"id": 3, "image_id": 20, "category_id": 7}],
  "images": [
    {"id": 10, "file_name": "img/1.png", "latitude": 1.5, "longitude": -2, "rights": "NaN \" NaN"},
    {"id": 20, "file_name": "img/2.png", "latitude": NaN, "longitude": 3},
    {"id": 30, "file_name": "img/3.png", "latitude": 4, "longitude": null}
  ],
  "categories": [{"id": 5, "name": "cat"}, {"id": 7, "name": "dog"}]
}"#;

#[test]
fn coco_json_is_joined_however_it_was_saved() {
    let place = with_images();
    for text in [
        COCO.to_owned(),
        format!("\u{feff}\r\n{}", COCO.replace('\n', "\r\n")),
        COCO.replace('\n', "").replace("img/", "img\\\\"),
    ] {
        place.write("set/coco.json", &text);
        let (found, labels, _) = shades(&place, "set/coco.json");
        assert_eq!((found, labels), (vec![1, 2, 3], vec![5, 7, 7]), "{text}");
    }
    place.write("set/coco.json", COCO);
    let rows: Vec<Value> =
        serde_json::Deserializer::from_slice(&place.bytes("plain/meta")).into_iter().map(Result::unwrap).collect();
    assert_eq!(
        (&rows[0]["rights"], &rows[0]["categories"]),
        (&json!("NaN \" NaN"), &json!([{"id": 5, "name": "cat"}]))
    );
    assert_eq!((&rows[1]["latitude"], &rows[2]["annotations"][0]["id"]), (&Value::Null, &json!(1)));
    assert_eq!(shades(&place, "set --labels set/coco.json --keep-labels dog").0, [2, 3]);
    let (found, _, said) = shades(&place, "set/coco.json --require latitude,longitude");
    assert!(found == [1] && said.contains("lack latitude or longitude, left out: 2"), "{said}");

    place.write("set/test.json", json!({"images": [{"id": 1, "file_name": "3.png"}]}).to_string());
    let (found, labels, _) = shades(&place, "set/test.json --image-dir set/img");
    assert_eq!((found, labels), (vec![3], vec![]));
    for (text, options, named) in [
        (COCO[..200].to_owned(), "", "at line 4"),
        (COCO.replace("\"id\": 20", "\"id\": 10"), "", "images[1]: it repeats the id 10"),
        (COCO.replace("\"category_id\": 5", "\"category_id\": 6"), "", "category 6"),
        (COCO.replace("img/3", "img/8"), "", "row 2, img/8.png: there is no"),
        (COCO.replace("\"file_name\": \"img/2.png\",", ""), "", "images[1]: it has no \"file_name\""),
        (COCO.to_owned(), "--require lattitude", "\"lattitude\""),
    ] {
        place.write("set/coco.json", text);
        place.refuses(&format!("--data set/coco.json {options}"), named);
    }
}

#[test]
fn embeddings_go_with_their_images_into_webdataset() {
    let place = with_images();
    place.write("set/coco.json", COCO);
    place.write(
        "make.py",
        "import numpy, os\nos.mkdir('vectors')\nfor n in (1, 2, 3): numpy.save(f'vectors/{n}', numpy.full(4, n, 'f4'))",
    );
    place.python(place.path("make.py").to_str().unwrap(), "").exits(0);
    place.arraybench("convert --data set/coco.json --embeddings vectors --backend webdataset --out shards").exits(0);
    let read = "import io, json, numpy, webdataset\n\
                rows = webdataset.WebDataset('shards/0000.tar', shardshuffle=False)\n\
                print([(r['png'] == open('set/' + json.loads(r['json'])['file_name'], 'rb').read(), int(r['cls']), \
                float(numpy.load(io.BytesIO(r['embedding.npy']))[3])) for r in rows])";
    place.write("read.py", read);
    place
        .python(place.path("read.py").to_str().unwrap(), "")
        .exits(0)
        .prints("[(True, 5, 1.0), (True, 7, 2.0), (True, 7, 3.0)]");
    std::fs::remove_file(place.path("vectors/2.npy")).unwrap();
    place.refuses("--data set/coco.json --embeddings vectors", "row 1, img/2.png: there is no 'img/2.npy'");
}

"""Writers of one annotated data set in each directory layout, and readers for assertions.

A data set is described as `{split: {image stem: [(class name, (x1, y1, x2, y2))]}}`.
"""

import json
import zlib

from dtd_yolo.media.images import read_image
from tests.helpers import make_random_image, write_file, write_timed_video

WIDTH = 96
HEIGHT = 64
CLASSES = ["drone", "bird"]
SMALL_SET = {
    "train": {"a": [("drone", (10, 20, 30, 36))], "b": [("bird", (1, 2, 9, 8))], "empty": []},
    "val": {"c": [("drone", (40, 8, 48, 16))]},
    "test": {"d": [("drone", (0, 0, 96, 64)), ("bird", (50, 30, 53, 33))]},
}


def make_named_image(name):
    """Return a random image that is seeded by `name`."""
    return make_random_image(zlib.crc32(name.encode()), (WIDTH, HEIGHT))


def iter_images(objects_by_split):
    """Yield the split, stem, objects and pixels of each image."""
    for split, objects_by_stem in objects_by_split.items():
        for stem, objects in objects_by_stem.items():
            yield split, stem, objects, make_named_image(stem)


def format_yolo_rows(objects, size=(WIDTH, HEIGHT)):
    width, height = size
    return "".join(
        f"{CLASSES.index(class_name)} {(x1 + x2) / 2 / width:.8f} {(y1 + y2) / 2 / height:.8f}"
        f" {(x2 - x1) / width:.8f} {(y2 - y1) / height:.8f}\n"
        for class_name, (x1, y1, x2, y2) in objects
    )


def format_voc_object(corners, class_name="drone"):
    """Return an <object> element with `corners` exactly as given."""
    pairs = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    fields = "".join(f"<{tag}>{value}</{tag}>" for tag, value in pairs)
    return f"<object><name>{class_name}</name><bndbox>{fields}</bndbox></object>"


def format_voc_file(objects, size=(WIDTH, HEIGHT)):
    """Return a VOC file with 1-based corners and a wrong <filename>."""
    nodes = "".join(
        format_voc_object((x1 + 1, y1 + 1, x2, y2), class_name) + "\n"
        for class_name, (x1, y1, x2, y2) in objects
    )
    size_node = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>stale.png</filename>{size_node}\n{nodes}</annotation>\n"


def format_coco_file(objects_by_stem, first_id=1):
    images = []
    annotations = []
    for image_id, (stem, objects) in enumerate(objects_by_stem.items(), first_id):
        images.append({"id": image_id, "file_name": f"{stem}.jpg"})
        for class_name, (x1, y1, x2, y2) in objects:
            annotations.append(
                {
                    "id": len(annotations) + first_id,
                    "image_id": image_id,
                    "category_id": CLASSES.index(class_name) + first_id,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                }
            )
    categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES, first_id)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps(content, indent=1)


def write_ultralytics(root, objects_by_split):
    for split, stem, objects, image in iter_images(objects_by_split):
        write_file(root / f"images/{split}/{stem}.jpg", image)
        write_file(root / f"labels/{split}/{stem}.txt", format_yolo_rows(objects))
    split_lines = "".join(f"{split}: images/{split}\n" for split in objects_by_split)
    content = f"path: /content/elsewhere\n{split_lines}names:\n  0: drone\n  1: bird\n"
    write_file(root / "data.yaml", content)


def write_roboflow_yolo(root, objects_by_split):
    for split, stem, objects, image in iter_images(objects_by_split):
        directory = root / split.replace("val", "valid")
        write_file(directory / f"images/{stem}.jpg", image)
        write_file(directory / f"labels/{stem}.txt", format_yolo_rows(objects))
    split_lines = "".join(f"{split}: ../{split}/images\n" for split in ("train", "val", "test"))
    write_file(root / "data.yaml", f"{split_lines}nc: 2\nnames: ['drone', 'bird']\n")
    write_file(root / "README.roboflow.txt", "An export.")


def write_labelimg(root, objects_by_split):
    for split, stem, objects, image in iter_images(objects_by_split):
        write_file(root / f"{split}/{stem}.jpg", image)
        write_file(root / f"{split}/{stem}.txt", format_yolo_rows(objects))
        write_file(root / f"{split}/classes.txt", "drone\nbird\n")


def write_coco(root, objects_by_split):
    for split, stem, _, image in iter_images(objects_by_split):
        write_file(root / f"{split}2017/{stem}.jpg", image)
    for split, objects_by_stem in objects_by_split.items():
        content = format_coco_file(objects_by_stem)
        write_file(root / f"annotations/instances_{split}2017.json", content)


def write_roboflow_coco(root, objects_by_split):
    for split, stem, _, image in iter_images(objects_by_split):
        write_file(root / f"{split}/{stem}.jpg", image)
    for split, objects_by_stem in objects_by_split.items():
        content = format_coco_file(objects_by_stem, first_id=0)
        write_file(root / f"{split}/_annotations.coco.json", content)


def write_split_lists(directory, objects_by_split):
    for split, objects_by_stem in objects_by_split.items():
        write_file(directory / f"{split}.txt", "\n".join(objects_by_stem))


def write_tib_net(root, objects_by_split):
    for _, stem, objects, image in iter_images(objects_by_split):
        write_file(root / f"JPEGImages/{stem}.jpg", image)
        write_file(root / f"Annotations/{stem}.xml", format_voc_file(objects))
    write_split_lists(root, objects_by_split)


def write_dut_anti_uav(root, objects_by_split):
    for split, stem, objects, image in iter_images(objects_by_split):
        write_file(root / f"{split}/img/{stem}.jpg", image)
        write_file(root / f"{split}/xml/{stem}.xml", format_voc_file(objects))


def write_cvat(root, objects_by_split):
    nodes = []
    for split, stem, objects, image in iter_images(objects_by_split):
        write_file(root / f"images/{stem}.jpg", image)
        boxes = "".join(
            f'<box label="{class_name}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>\n'
            for class_name, (x1, y1, x2, y2) in objects
        )
        nodes.append(f'<image name="{stem}.jpg" subset="{split.title()}">\n{boxes}</image>\n')
    write_file(root / "annotations.xml", f"<annotations>\n{''.join(nodes)}</annotations>")


def write_labelme(root, objects_by_split):
    for split, stem, objects, image in iter_images(objects_by_split):
        write_file(root / f"{split}/{stem}.jpg", image)
        shapes = [
            {"label": class_name, "shape_type": "rectangle", "points": [box[2:], box[:2]]}
            for class_name, box in objects
        ]
        write_file(root / f"{split}/{stem}.json", json.dumps({"shapes": shapes}, indent=1))


def write_drone_vs_bird(root, objects_by_split):
    for _, stem, objects, image in iter_images(objects_by_split):
        write_timed_video(root / f"videos/{stem}.mp4", [image])
        fields = "".join(
            f" {x1} {y1} {x2 - x1} {y2 - y1} {class_name}"
            for class_name, (x1, y1, x2, y2) in objects
        )
        write_file(root / f"annotations/{stem}.txt", f"0 {len(objects)}{fields}\n")
    write_split_lists(root, objects_by_split)


def write_images(root, names):
    """Write a distinct image for each relative path in `names`."""
    for name in names:
        write_file(root / name, make_named_image(name))


def write_coco_annotations(root, annotations):
    """Write one image per item of `annotations`, each merged into a minimal COCO annotation."""
    names = [f"{index}.jpg" for index in range(len(annotations))]
    write_images(root, names)
    content = {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(names)],
        "categories": [{"id": 1, "name": "drone"}],
        "annotations": [
            {"image_id": index, "category_id": 1} | fields
            for index, fields in enumerate(annotations)
        ],
    }
    write_file(root / "all.json", json.dumps(content))


def _round_boxes(sample):
    return sample.boxes.astype(float).round(2).tolist()


def describe_dataset(dataset):
    """Return `dataset` in the form that the writers take."""
    objects_by_split = {}
    for split, samples in dataset.splits.items():
        objects_by_split[split] = {}
        for sample in samples:
            pairs = zip(sample.class_ids, _round_boxes(sample), strict=True)
            objects = [(dataset.classes[class_id], tuple(box)) for class_id, box in pairs]
            objects_by_split[split][(sample.clip or sample.path).stem] = objects
    return objects_by_split


def get_boxes(dataset):
    """Return the rounded boxes of each sample, by frame index or else by file stem."""
    return {
        sample.path.stem if sample.frame is None else sample.frame: _round_boxes(sample)
        for sample in dataset.get_split("all")
    }


def count_repairs(dataset):
    return {message: len(locations) for message, locations in dataset.validation_log.items()}


def is_frame_of_seed(sample, seed):
    """Return whether the sample's image is `make_random_image(seed)`, up to compression loss."""
    difference = read_image(sample.path).astype(int) - make_random_image(seed)
    return abs(difference).mean() < 10

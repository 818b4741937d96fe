"""Tiny datasets in each benchmark's own layout."""

import json

import h5py
import numpy as np
import scipy.io

from input_pipeline.media.images import write_image


def picture(path, size=(60, 80), seed=0):
    image = np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)
    write_image(path, image)
    return image


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return path


def mat(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, variables)


def cells(values):
    array = np.empty((len(values), 1), object)
    for i, value in enumerate(values):
        array[i, 0] = value
    return array


def structs(names, rows):
    return np.array([rows], [(name, object) for name in names.split()])


def write_mot(root):
    """Returns the annotation file, as do the writers below."""
    for frame in (1, 2, 3):
        picture(root / f"S/img1/{frame:06}.jpg")
    rows = ["1,7,10,5,20,40,1,1,1", "1,8,70,30,20,40,1,1,0.25", "1,9,0,0,9,9,1,1,0.2", "3,7,12.5,5,20,40,1,1,1"]
    rows += ["3,4,40,0,9,9,0,7,1", "3,5,50,0,9,9,1,3,1", "3,6,200,0,9,9,1,1,1"]
    return text(root / "S/gt/gt.txt", "\n".join(rows) + "\n")


def write_prw(root):
    frames = {
        "c1s1_000001": ("box_new", [[5, -3, 2.9, 20, 30], [-2, 40, 5, 10, 30]]),
        "c2s1_000001": ("anno_file", [[5, 10, 10, 20, 30], [5, 50, 10, 20, 30]]),
        "c1s2_000009": ("anno_previous", [[5, 1, 1, 20, 30], [6, 30, 1, 20, 30]]),
        "c3s1_000002": ("box_new", [[932, 1, 1, 20, 30]]),
    }
    for seed, (name, (key, rows)) in enumerate(frames.items()):
        mat(root / f"annotations/{name}.jpg.mat", **{key: np.array(rows, float)})
        picture(root / f"frames/{name}.jpg", seed=seed)
    mat(root / "frame_test.mat", img_index_test=cells(list(frames)[:3]))
    mat(root / "frame_train.mat", img_index_train=cells(list(frames)[3:]))
    return text(root / "query_info.txt", "5 -3 2.9 20 30 c1s1_000001\n5 1 1 20 30 c1s2_000009\n")


def write_cuhk_sysu(root):
    person, other, empty = (np.uint8([[200, 10, 100, 200]]), np.uint8([[5, 5, 20, 40]]), np.uint8([[1, 1, 0, 9]]))
    boxes = {
        "s1.jpg": [person, empty],
        "s2.jpg": [other, person],
        "s3.jpg": [other],
        "s4.jpg": [other],
        "s5.jpg": [other, person],
    }
    images = [(name, len(each), structs("idlocate ishard", [(box, 0) for box in each])) for name, each in boxes.items()]
    mat(root / "annotation/Images.mat", Img=structs("imname nAppear box", images))
    mat(root / "annotation/pool.mat", pool=cells(list(boxes)[:4]))
    fields, folder = "imname idlocate ishard", root / "annotation/test/train_test"
    scene = structs(fields, [("s5.jpg", person, 0)])
    mat(folder / "Train.mat", Train=cells([structs("idname nAppear scene", [("p9", 1, scene)])]))
    query, gallery = (
        structs(fields, [("s1.jpg", person, 0)]),
        [("s2.jpg", person, 0), ("s3.jpg", np.zeros((1, 0)), 0)],
    )
    for size in (50, 100):
        mat(
            folder / f"TestG{size}.mat",
            **{f"TestG{size}": structs("Query Gallery", [(query, structs(fields, gallery))])},
        )


def joint_rows(frame, person, box, occluded=0):
    points = np.linspace(box[:2], box[2:], 22).tolist()
    return [[frame, person, j, x, y, 0, 0, 0, int(j < occluded), 1] for j, (x, y) in enumerate(points)]


def write_jta(root, sequences=(2, 10)):
    rows = joint_rows(1, 77, (20, 10, 40, 50), 12) + joint_rows(1, 78, (50, 10, 60, 50), 13)
    rows += (
        joint_rows(7, 77, (70, 10, 90, 50))
        + joint_rows(11, 77, (20, 10, 40, 50))
        + joint_rows(11, 79, (-90, 0, -50, 40))
    )
    for number in sequences:
        for frame in range(1, 13):
            picture(root / f"frames/train/seq_{number}/{frame}.jpg")
        file = text(root / f"annotations/train/seq_{number}.json", json.dumps(rows[::-1]).replace("], ", "],\n"))
    return file


def write_coco(root):
    for name in ("a", "b"):
        picture(root / f"images/{name}.jpg")
    annotations = [
        {"image_id": 1, "category_id": 1, "bbox": [1, 2, 10, 20], "person_id": "red coat"},
        {"image_id": 2, "category_id": 1, "bbox": [3, 4, 10, 20], "attributes": {"person_id": "red coat"}},
        {"image_id": 2, "category_id": 1, "bbox": [30, 4, 10, 20]},
        {"image_id": 2, "category_id": 2, "bbox": [0, 0, 5, 5]},
        {"image_id": 2, "category_id": 1, "bbox": [0, 30, 50, 20], "iscrowd": 1},
    ]
    document = {
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "dog"}],
        "annotations": annotations,
    }
    return text(root / "labels.json", json.dumps(document, indent=1))


def write_msmt17(root, version=1):
    lines = {
        "train": ["0000/0000_000_01_0303morning_0015_0.jpg 0"],
        "val": ["0000/0000_008_12_0303morning_0019_2_ex.jpg 0"],
        "query": ["0000/0000_000_03_0303noon_0001_0.jpg 0"],
        "gallery": ["0000/0000_001_15_0303noon_0002_0.jpg 0", "0001/0001_001_02_0303noon_0002_0.jpg 1"],
    }
    for part, entries in lines.items():
        split = "train" if part in ("train", "val") else "test"
        for entry in entries:
            picture(root / (split if version == 1 else f"mask_{split}_v2") / entry.split()[0])
        file = text(root / f"list_{part}.txt", "\n".join(entries) + "\n")
    return file


def write_cuhk03(root):
    """Two camera pairs of two people, each with three shots in view 1 and one in view 2. Pair 2's first is held out."""
    root.mkdir(parents=True, exist_ok=True)
    with h5py.File(root / "cuhk-03.mat", "w") as file:
        store = file.create_group("#refs#")

        def reference(data, dtype=None):
            return store.create_dataset(f"r{len(store)}", data=np.array(data, dtype)).ref

        def cell(pair, person, shot):
            image = np.full((8, 4, 3), (pair, person, shot), np.uint8)
            return reference(image.T if shot in (0, 1, 2, 5) else np.zeros(2, np.uint64))

        for kind in ("labeled", "detected"):
            tables = [[[cell(pair, person, shot) for person in range(2)] for shot in range(10)] for pair in range(2)]
            file[kind] = np.array([[reference(table, h5py.ref_dtype) for table in tables]], h5py.ref_dtype)
        file["testsets"] = np.array([[reference([[2.0], [1.0]])]], h5py.ref_dtype)

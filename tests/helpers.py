from fractions import Fraction

import av
import cv2
import numpy as np

from dtd_yolo.cli.main import main
from dtd_yolo.data.structures import Sample


def build_train_arguments(config, data, work_dir, *options, epochs=1, steps=3, batch=4):
    return [
        *("train", str(config), "--data", str(data), "--work-dir", str(work_dir), "--cfg-options"),
        f"train_cfg.max_epochs={epochs}",
        f"train_dataloader.batch_size={batch}",
        f"train_dataloader.batch_sampler.steps={steps}",
        "train_dataloader.batch_sampler.crop_size=64",
        "default_hooks.mining.interval=1",
        "default_hooks.mining.megapixels=0.3",
        *(["model.look_head.looks_per_step=12"] if config == "dtd-fast" else []),
        *options,
    ]


def run_training(*arguments, **settings):
    return main(build_train_arguments(*arguments, **settings))


def make_random_image(seed, size=(96, 64)):
    """Return a smooth image that is no near-duplicate of another seed's."""
    blocks = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), np.uint8)
    return cv2.resize(blocks, size, interpolation=cv2.INTER_CUBIC)


def write_file(path, content):
    """Write text, bytes or an image, creating its parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = cv2.imencode(path.suffix.lower(), content)[1].tobytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_timed_video(path, frames, milliseconds=None, rotation=0, options=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=options or {}) as container:
        stream = container.add_stream("libx264", 25, {"crf": "12", "preset": "ultrafast"})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = milliseconds[index] if milliseconds else 40 * index
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_video(path, images, codec="libx264", rate=25, configure=None, **codec_settings):
    """Encode BGR or 16-bit gray images at a constant rate, with the codec's default preset."""
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, rate)
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        for name, value in codec_settings.items():
            setattr(stream.cctx, name, value)
        if configure:
            configure(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "bgr24" if image.ndim == 3 else "gray16le")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_sample(boxes, class_ids=None, ignored=(), path=None, size=(200, 200), **fields):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    ignored = np.array(ignored, np.float32).reshape(-1, 4)
    class_ids = np.array([0] * len(boxes) if class_ids is None else class_ids, np.int64)
    return Sample(path, size, boxes, class_ids, ignored, np.zeros(len(ignored), np.int64), **fields)


def read_directory_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}

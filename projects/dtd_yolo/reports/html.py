"""Template rendering and image embedding for self-contained HTML reports."""

import base64
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from dtd_yolo.media.images import encode_image


def render_page(template_name: str, **context: Any) -> str:
    environment = Environment(loader=PackageLoader("dtd_yolo.reports"), autoescape=True)
    return environment.get_template(template_name).render(**context)


def encode_data_url(content: bytes, image_format: str = "png") -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def encode_jpeg_data_url(image: np.ndarray) -> str:
    return encode_data_url(encode_image(image, ".jpg"), "jpeg")

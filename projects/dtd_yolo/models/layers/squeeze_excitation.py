from mmdet.models.layers import SELayer
from mmdet.registry import MODELS

from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class SqueezeExcitation(SELayer):
    """MMDetection's squeeze-and-excitation layer, with the signature of a backbone plugin.

    Args:
        ratio: the hidden layer has `in_channels / ratio` channels.
    """

    def __init__(self, in_channels: int, ratio: float = 4) -> None:
        if not 0 < ratio <= in_channels:
            raise UserError(
                f"SqueezeExcitation: ratio must be above 0 and at most in_channels={in_channels},"
                f" not {ratio}"
            )
        super().__init__(in_channels, ratio)

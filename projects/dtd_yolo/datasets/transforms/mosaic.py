"""The Mosaic augmentation of the paper's recipe."""

from mmcv.transforms import Compose
from mmdet.datasets.transforms import CachedMosaic, FilterAnnotations, RandomAffine, Resize
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.transforms.base import Results
from dtd_yolo.utils.errors import UserError

# `CachedMosaic` returns its input unchanged until it has cached this many earlier images.
MIN_CACHED_IMAGES = 4


class _PrefilledMosaic(CachedMosaic):
    """Fill the cache with the first image, so that every output is a mosaic.

    On a plain image, `RandomAffine`'s negative border would drop the boxes and keep the objects.
    """

    def transform(self, results: Results) -> Results:
        for _ in range(MIN_CACHED_IMAGES - len(self.results_cache)):
            super().transform(results)
        return super().transform(results)


@TRANSFORMS.register_module()
class MosaicAffine(Compose):
    """MMDetection's `CachedMosaic` and `RandomAffine`, with an output of `input_size`.

    Args:
        input_size: (width, height). The runner replaces None with the model's.
        scale_range: the range of `RandomAffine`'s scale factor.
    """

    def __init__(
        self,
        input_size: tuple[int, int] | None = None,
        scale_range: tuple[float, float] = (0.6, 1.5),
    ) -> None:
        if input_size is None:
            raise UserError("MosaicAffine needs input_size, or model.data_preprocessor.input_size")
        width, height = input_size
        super().__init__(
            [
                Resize(scale=(width, height), keep_ratio=True, interpolation="area"),
                _PrefilledMosaic(img_scale=(width, height)),
                RandomAffine(
                    max_rotate_degree=0,
                    max_shear_degree=0,
                    scaling_ratio_range=scale_range,
                    # The mosaic is twice `input_size`, and a negative border crops it.
                    border=(-width // 2, -height // 2),
                ),
                FilterAnnotations(min_gt_bbox_wh=(1, 1), keep_empty=False),
            ]
        )

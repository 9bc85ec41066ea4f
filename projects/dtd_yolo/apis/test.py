"""Testing a checkpoint or an exported model. Only a checkpoint needs torch."""

from dtd_yolo.apis.evaluation_request import EvaluationRequest, EvaluationResult
from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.history import select_data
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.summary import print_summary
from dtd_yolo.evaluation.detection_evaluation import MIN_EVALUATION_SCORE, Evaluation
from dtd_yolo.inference.detector import Detector
from dtd_yolo.reports.evaluation_images import draw_evaluation
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import check_outside_data_directories


def _check_exported_request(request: EvaluationRequest) -> None:
    flags = {
        "--out": request.out,
        "--tta": request.tta,
        "--work-dir": request.work_dir,
        "--launcher": request.launcher,
    }
    for flag, value in flags.items():
        if value:
            raise UserError(f"{flag} needs a .pth checkpoint, not an exported model")
    for option in request.options:
        if not (request.config and option.startswith(("data_root", "data_options"))):
            raise UserError(f"--cfg-options {option} cannot change an exported model")


def _evaluate_exported_model(request: EvaluationRequest) -> EvaluationResult:
    _check_exported_request(request)
    detector = Detector(request.model, MIN_EVALUATION_SCORE, device=request.device)
    trained_with = detector.metadata.trained_with
    config = {}
    if request.config:
        from dtd_yolo.config.loading import load_config

        config = load_config(request.config, request.options).to_dict()
    settings = select_data(config, request.data_root, request.data_options, trained_with)
    data = load_data(settings["data_root"], DataOptions(**settings["data_options"]))
    print_summary(data)
    if request.show_dir:
        check_outside_data_directories(request.show_dir, data.formats)
    split = request.split or request.get_default_split(trained_with) or "test"
    trained_images = TrainedImages.from_metadata(trained_with)
    samples, trained_on_fields = trained_images.select_samples(data.get_split(split), split)
    evaluation = Evaluation.from_detector(detector, samples, data.classes)
    return EvaluationResult(split, evaluation, detector.metadata.score_thr, trained_on_fields)


def evaluate_model(request: EvaluationRequest) -> EvaluationResult | None:
    """Score a model on one split. Returns None on every rank but the first."""
    if request.show_dir and request.show_dir.exists() and not request.show_dir.is_dir():
        raise UserError(f"--show-dir: {request.show_dir} exists, and is not a directory")
    result: EvaluationResult | None
    if request.model.suffix == ".onnx":
        result = _evaluate_exported_model(request)
    else:
        from dtd_yolo.apis.checkpoint_evaluation import evaluate_checkpoint

        result = evaluate_checkpoint(request)
    if result and (evaluation := result.evaluation):
        if not evaluation.curves and any(len(sample.boxes) for sample in evaluation.samples):
            raise UserError(f"the {result.split} split has no boxes of the model's classes")
        if request.show_dir:
            score_thr = result.score_thr or evaluation.compute_metrics()["score_thr"]
            draw_evaluation(evaluation, score_thr, request.show_dir)
    return result

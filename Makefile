PYTHON ?= python3
BIN := .venv/bin
DEMO := work_dirs/demo
# Tests start many processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test lint unit-tests check-minimum-versions check-wheel demo

install: .venv/installed

# The lock lists every package. It has headless OpenCV in place of the build that mmcv asks for.
.venv/installed: requirements/lock.txt setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps -r requirements/lock.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests' RTSP server. Without micromamba, they use a mediamtx on the PATH or are skipped.
.venv/tools/bin/mediamtx: | install
	if command -v micromamba; then micromamba create -qy -p $(CURDIR)/.venv/tools -c conda-forge mediamtx=1.17.1; fi

# Two jobs, so that the single-threaded steps do not leave a core idle.
test:
	$(MAKE) --jobs 2 check-minimum-versions unit-tests lint check-wheel

unit-tests: .venv/tools/bin/mediamtx
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

check-minimum-versions:
	PYTHON=$(PYTHON) tools/check_minimum_versions.sh

check-wheel: install
	PYTHON=$(PYTHON) tools/check_release.sh wheel $(CURDIR)/.venv

demo: install
	rm -rf $(DEMO)
	$(BIN)/dtd data synth --out $(DEMO)/data
	$(BIN)/dtd anchors $(DEMO)/data --out $(DEMO)/anchors.json
	$(BIN)/dtd train dtd-yolov4-tiny --data $(DEMO)/data --work-dir $(DEMO)/run --cfg-options \
		train_cfg.max_epochs=4 train_dataloader.batch_sampler.steps=100 \
		train_dataloader.batch_sampler.crop_size=96 default_hooks.mining.interval=2 \
		model.bbox_head.anchor_generator.anchor_file=$(DEMO)/anchors.json
	$(BIN)/dtd test $(DEMO)/run/best.pth --show-dir $(DEMO)/test
	$(BIN)/dtd export $(DEMO)/run/best.pth --out $(DEMO)/model.onnx
	$(BIN)/dtd detect $(DEMO)/data/images/test --model $(DEMO)/model.onnx --out $(DEMO)/detections
	@echo "Annotated images are in $(DEMO)/detections. The data is synthetic: its scores are not accuracy."

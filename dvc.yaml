# echolake keeps its stages here in step with the study. It leaves commands, and stages of your own, alone.
stages:
  simulate:
    cmd: PATH=".venv/bin:$PATH" echolake demo . --build-only
    deps: [study.yaml]
    outs:
    - stimuli.tsv: {persist: true, cache: false}
    - trials.tsv: {persist: true, cache: false}
    - simulated: {persist: true, cache: false}
  eeg:
    cmd: PATH=".venv/bin:$PATH" echolake run --until eeg
    deps:
    - stimuli.tsv
    - trials.tsv
    - simulated
    - src/echolake
    - schemas
    - tasks
    - flows
    params:
    - study.yaml:
      - simulated
      - stimuli
      - trials
      - seed
      - eeg
    outs:
    - lake/eeg.zarr:
        persist: true
    - lake/quality.zarr:
        persist: true
  words:
    cmd: PATH=".venv/bin:$PATH" echolake run --until words
    deps:
    - stimuli.tsv
    - simulated
    - src/echolake
    - schemas
    - tasks
    - flows
    params:
    - study.yaml:
      - simulated
      - stimuli
    outs:
    - lake/words.zarr:
        persist: true
  features:
    cmd: PATH=".venv/bin:$PATH" echolake run --until features
    deps:
    - stimuli.tsv
    - simulated
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/words.zarr
    params:
    - study.yaml:
      - simulated
      - stimuli
    outs:
    - lake/features.zarr:
        persist: true
  acoustics:
    cmd: PATH=".venv/bin:$PATH" echolake run --until acoustics
    deps:
    - stimuli.tsv
    - simulated
    - src/echolake
    - schemas
    - tasks
    - flows
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - models
    outs:
    - lake/acoustics.zarr:
        persist: true
  embeddings:
    cmd: PATH=".venv/bin:$PATH" echolake run --until embeddings
    deps:
    - stimuli.tsv
    - simulated
    - src/echolake
    - schemas
    - tasks
    - flows
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - seed
      - models
    outs:
    - lake/embeddings:
        persist: true
  trf:
    cmd: PATH=".venv/bin:$PATH" echolake run --until trf
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/eeg.zarr
    - lake/features.zarr
    - lake/acoustics.zarr
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - seed
    outs:
    - lake/trf.zarr:
        persist: true
  responses:
    cmd: PATH=".venv/bin:$PATH" echolake run --until responses
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/eeg.zarr
    - lake/features.zarr
    - lake/trf.zarr
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
    outs:
    - lake/responses.zarr:
        persist: true
  rdms:
    cmd: PATH=".venv/bin:$PATH" echolake run --until rdms
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/embeddings
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - models
    outs:
    - lake/rdms:
        persist: true
  group:
    cmd: PATH=".venv/bin:$PATH" echolake run --until group
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/eeg.zarr
    - lake/trf.zarr
    - lake/responses.zarr
    - lake/features.zarr
    - lake/rdms
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - seed
      - models
    outs:
    - lake/group:
        persist: true
  similarity:
    cmd: PATH=".venv/bin:$PATH" echolake run --until similarity
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/eeg.zarr
    - lake/trf.zarr
    - lake/responses.zarr
    - lake/features.zarr
    - lake/rdms
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - seed
      - models
    outs:
    - lake/similarity:
        persist: true
    - lake/geometry.zarr:
        persist: true
  encoding:
    cmd: PATH=".venv/bin:$PATH" echolake run --until encoding
    deps:
    - stimuli.tsv
    - lake/features.zarr
    - lake/acoustics.zarr
    - lake/embeddings
    - lake/eeg.zarr
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - models
    outs:
    - lake/encoding:
        persist: true
  baselines:
    cmd: PATH=".venv/bin:$PATH" echolake run --until baselines
    deps:
    - stimuli.tsv
    - lake/features.zarr
    - lake/acoustics.zarr
    - lake/rdms
    - lake/eeg.zarr
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - seed
      - models
    outs:
    - lake/baselines:
        persist: true
  ceilings:
    cmd: PATH=".venv/bin:$PATH" echolake run --until ceilings
    deps:
    - stimuli.tsv
    - lake/eeg.zarr
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - models
    outs:
    - lake/ceilings.zarr:
        persist: true
  stats:
    cmd: PATH=".venv/bin:$PATH" echolake run --until stats
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/trf.zarr
    - lake/eeg.zarr
    - lake/similarity
    - lake/group
    - lake/geometry.zarr
    - lake/baselines
    - lake/encoding
    params:
    - study.yaml:
      - simulated
      - stimuli
      - preset
      - seed
      - models
    outs:
    - lake/trf_stats.zarr:
        persist: true
    - lake/clusters.zarr:
        persist: true
    - lake/alignment:
        persist: true
    - lake/geometry_stats.zarr:
        persist: true
    - lake/contrasts.zarr:
        persist: true
    - lake/controls:
        persist: true
    - lake/encoding_contrasts.zarr:
        persist: true
  report:
    cmd: PATH=".venv/bin:$PATH" echolake run --until report
    deps:
    - stimuli.tsv
    - src/echolake
    - schemas
    - tasks
    - flows
    - lake/eeg.zarr
    - lake/quality.zarr
    - lake/trf.zarr
    - lake/similarity
    - lake/encoding
    - lake/ceilings.zarr
    - lake/trf_stats.zarr
    - lake/clusters.zarr
    - lake/alignment
    - lake/geometry_stats.zarr
    - lake/contrasts.zarr
    - lake/controls
    - lake/encoding_contrasts.zarr
    params:
    - study.yaml:
    outs:
    - results:
        persist: true
metrics:
- results/metrics.json

# Makes beam_tok's transforms available to Beam YAML. A transform's `config` is its Python arguments.
- type: python
  config: {}
  transforms:
    ReadCorpus: beam_tok.ReadCorpus
    TrainBpe: beam_tok.TrainBpe
    Encode: beam_tok.Encode
    WriteTokens: beam_tok.WriteTokens
    UpdateDataset: beam_tok.UpdateDataset
    ExportTokens: beam_tok.ExportTokens

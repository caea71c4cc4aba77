def seeds():
    yield b"input [{dims: [-1, 2]}] # note\nversion_policy: <specific {versions: [1, 0x2]}>"
    yield rb"default_model_filename: 'a\x41\101\u00e9' '.onnx' version_policy {latest {num_versions: 2}}"
    yield b'\xef\xbb\xbfoutput [{name: "y", label_filename: "labels.txt"}];\r\n[a.b/c] {d: -inf}'
    yield b"""model_config_list {
      config { name: "a" base_path: "/models/a" model_platform: "onnx" model_version_policy { all {} } }
      config: {
        name: 'b', base_path: "b"
        model_version_policy { specific { versions: 1 versions: 2 } }
        version_labels { key: "stable" value: 1 }
      }
    }"""

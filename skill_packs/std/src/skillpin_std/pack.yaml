name: std
version: 1.1.0
description: Files, text and control, for any flow.

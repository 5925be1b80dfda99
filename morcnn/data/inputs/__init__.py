"""The one path from a file to the network. Nothing here loads torch.

``reader`` opens a file or an array as a ``Source`` of stored pixels. An ``InputDescription`` says
how a model's inputs are read, and ``scene.open_scene`` applies it. Training, ``test``, ``split``,
``check-data`` and ``predict`` all go this way.
"""

import io

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from runs.event_log import EventLog


def test_tensorboard_reads_the_scalars_and_pictures_back(tmp_path):
    picture = (np.arange(35).reshape(5, 7, 1) + np.array([200, 100, 0])).astype(np.uint8)
    log = EventLog(tmp_path, 1)
    log.add_pictures(3, {"view/render": picture})
    log.add_scalars(4, {"loss/total": 0.25})
    log.close()

    events = EventAccumulator(str(tmp_path)).Reload()
    assert [(event.step, event.value) for event in events.Scalars("loss/total")] == [(4, 0.25)]
    (image,) = events.Images("view/render")
    assert (image.step, image.height, image.width) == (3, 5, 7)
    assert np.abs(np.asarray(Image.open(io.BytesIO(image.encoded_image_string)), int) - picture).max() <= 3

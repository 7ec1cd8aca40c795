"""How a browser's camera moves in a room. viser's only orbits, so there it orbits a point just before itself."""

import math

import numpy as np
import viser

from apps.viewer.controls.page import Page, place_camera
from apps.viewer.stage import WALKING_PIVOT

_WALKS, _ORBITS = "Walks", "Orbits"
_STRIDE = 12.0  # in the browser's world, for each e-fold of the distance to the pivot
_MOST_SCROLLED = 0.7  # e-folds; more than this is a new pivot, and no scroll
_ORBIT_PIVOT = 2.0


class CameraControls:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._moves = page.gui.add_dropdown(
            "Camera",
            [_WALKS, _ORBITS],
            visible=page.stage.walkway is not None,
            hint="Walks where the photos were",
        )
        self._moves.on_update(page.later(self._move_pivots))

    def steer(self, client: viser.ClientHandle) -> None:
        """Turn a scroll or a pinch into a step, and bring a camera that has left the walkway back to it."""
        stage, camera = self._page.stage, client.camera
        if stage.walkway is None or self._moves.value != _WALKS:
            return
        distance = float(np.linalg.norm(camera.look_at - camera.position))
        forward, scrolled = (camera.look_at - camera.position) / distance, math.log(WALKING_PIVOT / distance)
        if abs(scrolled) > _MOST_SCROLLED:
            pivot = camera.position + WALKING_PIVOT * forward
        else:
            wanted = camera.look_at + _STRIDE * scrolled * forward * (1, 1, 0)
            pivot = stage.in_browser(stage.walkway.nearest(stage.in_capture(wanted)))
        if np.linalg.norm(pivot - camera.look_at) > WALKING_PIVOT / 10:
            place_camera(client, pivot - WALKING_PIVOT * forward, pivot)

    def _move_pivots(self) -> None:
        for client in self._page.server.get_clients().values():
            position, ray = client.camera.position, client.camera.look_at - client.camera.position
            place_camera(client, position, position + _ORBIT_PIVOT * ray / np.linalg.norm(ray))

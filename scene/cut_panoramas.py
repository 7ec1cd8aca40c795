"""Each posed panorama to its six views."""

from dataclasses import replace

import torch

from scene.capture import View
from scene.panorama import FACES, Panorama
from scene.shared_photo import MemoryBudget, SharedPhoto


def cut_panoramas(views: list[View], notes: list[str]) -> list[View]:
    """Until now a panorama is its front view. All fronts come first, and so on, like the cameras of a rig.

    So neighbours in the list are still neighbours in time, and every k-th view still looks in all directions.
    """
    budget = MemoryBudget()
    shared = {view: SharedPhoto(view.camera.width, view.camera.height, budget) for view in views if view.face}
    if not shared:
        return views
    notes.append(f"{len(shared):,} panoramas are cut into six views each, and are trained on or held out whole")
    faces = [_face_of(view, face, photo) for face in FACES for view, photo in shared.items()]
    return [view for view in views if view not in shared] + faces


def _face_of(view: View, face: str, shared: SharedPhoto) -> View:
    assert isinstance(view.recipe.lens, Panorama)
    pose = view.camera.world_to_camera
    pose = torch.cat([pose.new_tensor(FACES[face]) @ pose[:3], pose[3:]])
    recipe = replace(view.recipe, lens=replace(view.recipe.lens, face=face), shared=shared)
    return replace(view, name=f"{face}/{view.name}", camera=replace(view.camera, world_to_camera=pose), recipe=recipe)

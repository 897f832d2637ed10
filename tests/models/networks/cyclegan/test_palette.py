import torch

from mapmend.models.networks.cyclegan.palette import to_picture, to_probabilities


def test_the_palette_has_its_colours_and_reads_back():
    ground, roof, wall, road = planes = torch.tensor([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 1.0]])
    assert to_picture(planes).tolist() == [[1, 1, 1], [1, -1, 1], [1, -1, -1], [-1, 1, 1]]
    blend = (0.1 * ground + 0.2 * roof + 0.3 * wall + 0.4 * road)[None]
    assert torch.allclose(to_probabilities(to_picture(blend)), blend)

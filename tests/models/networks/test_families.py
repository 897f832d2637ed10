from mapmend.models.networks.families import output_classes


def test_only_a_unet_gets_outputs_for_a_further_class(three_classes):
    assert set(output_classes("unet")) >= set(three_classes)
    assert output_classes("cyclegan") == ("building", "road")

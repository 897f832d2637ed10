"""Starting the server."""

from urllib.parse import urlsplit

from support import mapmend


def test_a_port_in_use_and_a_folder_without_a_job_are_named(url, finished, tmp_path):
    port = urlsplit(url).port
    assert f"Port {port} is in use" in mapmend("serve", finished, "--port", port, code=2).stderr
    assert "holds no job" in mapmend("serve", tmp_path, code=2).stderr

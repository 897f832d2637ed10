// MapLibre, with the secret in its worker's address. No import map reaches a worker.

import { address } from "./dom.js";
import { setWorkerUrl } from "./maplibre/maplibre-gl.mjs";

setWorkerUrl(address("page/maplibre/maplibre-gl-worker.mjs"));

export * from "./maplibre/maplibre-gl.mjs";

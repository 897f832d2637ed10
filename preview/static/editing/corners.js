// Where corners go. A place is [longitude, latitude], and is worked out on a map's screen, which keeps angles.

const SNAP_PX = 8;
const MOST_SKEW = Math.PI / 6; // a side that is farther off both axes is meant to be slanted
const dot = (a, b) => a.x * b.x + a.y * b.y;

// The corner of some geometries that is near a place, or else the point on a side that is, or nothing.
export function snapped(map, place, geometries) {
  const onScreen = (one) => map.project(one);
  const point = onScreen(place);
  const paths = geometries.flatMap(({ coordinates }) => pathsOf(coordinates));
  const corner = nearest(point, paths.flat(), onScreen);
  if (corner) return corner.slice(0, 2);
  const feet = paths.flatMap((path) => path.slice(1).map((end, index) => foot(point, onScreen(path[index]), onScreen(end))));
  const onSide = nearest(point, feet, (one) => one);
  return onSide && map.unproject(onSide).toArray();
}

// A closed ring whose sides run along its two main axes, as far as they nearly did.
export function squared(map, ring) {
  const points = ring.slice(1).map((place) => map.project(place));
  const sides = points.map((point, index) => point.sub(points.at(index - 1)));
  const sum = (wave) => sides.reduce((total, side) => total + side.mag() * wave(4 * side.angle()), 0);
  const turn = Math.atan2(sum(Math.sin), sum(Math.cos)) / 4;
  const upright = points.map((point) => point.rotate(-turn));
  const skews = sides.map((side) => Math.abs(Math.asin(Math.sin(side.angle() - turn))));
  for (let pass = 0; pass < 100; pass += 1) {
    for (const [index, skew] of skews.entries()) {
      const [a, b, across] = [upright.at(index - 1), upright[index], skew < MOST_SKEW ? "y" : skew > Math.PI / 2 - MOST_SKEW && "x"];
      if (across) a[across] = b[across] = (a[across] + b[across]) / 2;
    }
  }
  const places = upright.map((point) => map.unproject(point.rotate(turn)).toArray());
  return [places.at(-1), ...places];
}

// The rings or lines in GeoJSON coordinates of any depth.
export function pathsOf(coordinates) {
  return typeof coordinates[0]?.[0] === "number" ? [coordinates] : coordinates.flatMap((part) => (Array.isArray(part) ? pathsOf(part) : []));
}

// The point between `a` and `b` that is nearest to another.
function foot(point, a, b) {
  const side = b.sub(a);
  return a.add(side.mult(Math.min(Math.max(dot(point.sub(a), side) / (dot(side, side) || 1), 0), 1)));
}

// The candidate that is nearest to a point, if any is within reach. `pointOf` says where each lies.
function nearest(point, candidates, pointOf) {
  let [best, reach] = [undefined, SNAP_PX];
  for (const candidate of candidates) {
    const distance = pointOf(candidate).dist(point);
    if (distance <= reach) [best, reach] = [candidate, distance];
  }
  return best;
}

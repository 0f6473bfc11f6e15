// Transposes an N by N matrix, a tile at a time.
// It has a race. One added line fixes it: workgroupBarrier();

const N = 60u;
override TILE: u32 = 8;
override ROWS: u32 = 2;

@group(0) @binding(0) var<storage, read> matrix: array<f32>;
@group(0) @binding(1) var<storage, read_write> result: array<f32>;

var<workgroup> tile: array<f32, TILE * TILE>;

@compute @workgroup_size(TILE, ROWS)
fn main(
  @builtin(workgroup_id) group: vec3u,
  @builtin(local_invocation_id) local: vec3u,
) {
  let corner = group.xy * TILE;

  for (var row = local.y; row < TILE; row += ROWS) {
    let at = corner + vec2u(local.x, row);
    if (all(at < vec2u(N))) {
      tile[row * TILE + local.x] = matrix[at.y * N + at.x];
    }
  }

  for (var row = local.y; row < TILE; row += ROWS) {
    let at = corner.yx + vec2u(local.x, row);
    if (all(at < vec2u(N))) {
      result[at.y * N + at.x] = tile[local.x * TILE + row];
    }
  }
}

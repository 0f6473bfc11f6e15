struct Params { n: u32, scale: f32 }
override TILE = 4u;

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> src: array<f32>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;

@compute @workgroup_size(TILE)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < params.n { dst[id.x] = src[id.x] * params.scale + BIAS; }
}

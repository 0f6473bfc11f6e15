/*
 * A stand-in for the CUDA driver, with two cards and no GPU. Device memory is host memory, work happens as it is
 * enqueued, and launches go to a callback. A test can make any call fail, and count what is still held.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef VERSION
#define VERSION 13000
#endif

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };

typedef uint64_t Word;
typedef struct Block { char *start; size_t size; struct Block *next; } Block;
typedef struct { int card, id, dynamic; char text[]; } Module;
typedef struct Step {
  enum { SET, COPY, MARK, LAUNCH } kind;
  void *to;
  const void *from;
  size_t size;
  unsigned grid[3];
  char parameters[4096];
  struct Step *next;
} Step;
typedef struct { int card, capturing; Step *first, **last; } Stream;

static struct {
  int (*load)(const char *text);
  void (*pack)(int module, void **pointers, char *parameters);
  int (*launch)(int module, const unsigned *grid, size_t dynamic, const char *parameters);
} host;
static _Atomic int held;
static int current = -1, sticky, failing_status, failing_after, capability = 90, pools = 1;
static char failing[64];
static double busy_until;
static size_t memory = (size_t)1 << 33, used;
static Block *blocks;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

/* What tests use. */
void standInConnect(void *load, void *pack, void *launch) { host.load = load, host.pack = pack, host.launch = launch; }
void standInReset(int sm, int has_pools, size_t bytes) {
  capability = sm, pools = has_pools, memory = bytes, sticky = failing[0] = 0;
}
void standInFail(const char *name, int status, int after) {
  strncpy(failing, name, sizeof failing - 1), failing_status = status, failing_after = after;
}
void standInBusy(double milliseconds) { busy_until = now() + milliseconds; }
int standInHeld(void) { return held; }
int standInBlock(Word address, Word *range) {
  for (Block *block = blocks; block; block = block->next)
    if (address - (Word)block->start < block->size) return range[0] = (Word)block->start, range[1] = block->size, 1;
  return 0;
}

static int refusal(const char *name) {
  if (strcmp(name, failing) != 0 || failing_after-- > 0) return sticky;
  failing[0] = 0;
  return failing_status;
}
#define CALL() for (int status = refusal(__func__); status;) return status
#define ON(object) CALL(); if ((object)->card != current) return INVALID_CONTEXT

static void *acquire(size_t size) { return held++, calloc(1, size); }
static int release(void *object) { return held--, free(object), sticky; }

static int inside(const void *address, size_t size) {
  Word range[2];
  return standInBlock((Word)address, range) && (Word)address + size <= range[0] + range[1];
}

static void perform(const Step *step) {
  if (step->kind == MARK) *(double *)step->to = now();
  else if (step->kind == LAUNCH) {
    if (host.launch(((Module *)step->to)->id, step->grid, step->size, step->parameters)) sticky = ILLEGAL_ADDRESS;
  } else if (!inside(step->to, step->size)) sticky = ILLEGAL_ADDRESS;
  else if (step->kind == SET) memset(step->to, 0, step->size);
  else memcpy(step->to, step->from, step->size);
}

static int enqueue(Stream *stream, Step step) {
  if (!stream->capturing) return perform(&step), 0;
  *stream->last = memcpy(malloc(sizeof step), &step, sizeof step);
  stream->last = &(*stream->last)->next;
  return 0;
}

int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }
int cuGetErrorName(int status, const char **name) { return *name = "CUDA_ERROR_OF_THE_STAND_IN", status > 999; }
int cuInit(unsigned flags) { CALL(); return flags != 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int size, int device) { return strncpy(name, device ? "Second card" : "First card", size), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = memory, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  switch (attribute) {
    case 16: return *value = 3, 0;
    case 75: return *value = capability / 10, 0;
    case 76: return *value = capability % 10, 0;
    case 97: return *value = (capability < 80 ? 64 : capability == 90 ? 227 : 163) * 1024, 0;
    case 115: return *value = pools, 0;
    default: return INVALID_VALUE;
  }
}
int cuDevicePrimaryCtxRetain(Word *context, int device) { CALL(); return *context = 100 + device, 0; }
int cuCtxSetCurrent(Word context) { return current = context - 100, 0; }

int cuStreamCreate(Stream **stream, unsigned flags) { CALL(); return (*stream = acquire(sizeof **stream))->card = current, 0; }
int cuStreamQuery(Stream *stream) { ON(stream); return now() < busy_until ? NOT_READY : 0; }
int cuStreamSynchronize(Stream *stream) { ON(stream); while (now() < busy_until); return 0; }
int cuStreamDestroy_v2(Stream *stream) { return release(stream); }

int cuMemAlloc_v2(char **address, size_t size) {
  CALL();
  if (size == 0) return INVALID_VALUE;
  if (used + size > memory) return OUT_OF_MEMORY;
  Block *block = acquire(sizeof *block);
  *block = (Block){aligned_alloc(256, (size + 511) / 256 * 256), size, blocks};
  blocks = block, used += size;
  return *address = memset(block->start, 0xcd, size), 0;
}
int cuMemFree_v2(char *address) {
  Block **link = &blocks;
  while (*link && (*link)->start != address) link = &(*link)->next;
  if (!*link) abort();
  Block *block = *link;
  *link = block->next, used -= block->size;
  return free(address), release(block);
}
int cuMemPoolCreate(void **pool, const int *properties) {
  CALL();
  if (!pools || properties[0] != 1 || properties[2] != 1 || properties[3] != current) return INVALID_VALUE;
  return *pool = acquire(1), 0;
}
int cuMemPoolSetAttribute(void *pool, int attribute, void *value) { CALL(); return 0; }
int cuMemPoolTrimTo(void *pool, size_t keep) { return 0; }
int cuMemPoolDestroy(void *pool) { return release(pool); }
int cuMemAllocFromPoolAsync(char **address, size_t size, void *pool, Stream *stream) {
  ON(stream);
  return stream->capturing ? INVALID_VALUE : cuMemAlloc_v2(address, size);
}
int cuMemFreeAsync(char *address, Stream *stream) { return cuMemFree_v2(address); }
int cuMemHostAlloc(void **address, size_t size, unsigned flags) { CALL(); return *address = acquire(size), 0; }
int cuMemFreeHost(void *address) { return release(address); }
int cuMemsetD32Async(void *to, unsigned value, size_t words, Stream *stream) {
  ON(stream);
  return enqueue(stream, (Step){SET, to, 0, 4 * words});
}
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size, Stream *stream) {
  ON(stream);
  return inside(from, size) ? enqueue(stream, (Step){COPY, to, from, size}) : INVALID_VALUE;
}
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, Stream *stream) {
  ON(stream);
  return stream->capturing ? INVALID_VALUE : enqueue(stream, (Step){COPY, to, from, size});
}
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, Stream *stream) {
  ON(stream);
  while (now() < busy_until);
  return inside(from, size) ? (memcpy(to, from, size), 0) : INVALID_VALUE;
}

/* This one comes on any thread, so the host sees the text only when a context asks for the module. */
int cuLibraryLoadData(Module **library, const char *text, const int *options, void **values, unsigned count) {
  int status = refusal(__func__);
  if (status == INVALID_PTX && count == 2 && options[0] == 5 && options[1] == 6)
    strncpy(values[0], "ptxas application ptx input, line 12; error : Unknown symbol", (size_t)values[1]);
  if (status) return status;
  return strcpy((*library = acquire(sizeof **library + strlen(text) + 1))->text, text), 0;
}
int cuLibraryGetModule(Module **module, Module *library) {
  CALL();
  return library->card = current, library->id = host.load(library->text), *module = library, 0;
}
int cuModuleGetFunction(Module **function, Module *module, const char *name) { ON(module); return *function = module, 0; }
int cuLibraryUnload(Module *library) { return release(library); }
int cuFuncSetAttribute(Module *function, int attribute, int value) { ON(function); return function->dynamic = value, attribute != 8; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, Module *function, int threads, size_t dynamic) {
  ON(function);
  return *count = 2, 0;
}
int cuLaunchKernel(Module *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned dynamic, Stream *stream, void **pointers, void **extra) {
  ON(stream);
  if (function->card != current || !x || !y || !z || dynamic > (unsigned)function->dynamic) return INVALID_VALUE;
  unsigned size[3];
  sscanf(strstr(function->text, ".reqntid"), ".reqntid %u, %u, %u", size, size + 1, size + 2);
  if (width != size[0] || height != size[1] || depth != size[2]) return INVALID_VALUE;
  Step step = {LAUNCH, function, 0, dynamic, {x, y, z}};
  host.pack(function->id, pointers, step.parameters);
  return enqueue(stream, step);
}

typedef struct { unsigned grid[3], size[3], dynamic; Stream *stream; const unsigned *attribute; unsigned attributes; } LaunchConfig;
/* Only a kernel that waits may start early. */
int cuLaunchKernelEx(const LaunchConfig *c, Module *function, void **pointers, void **extra) {
  CALL();
  if (c->attributes != 1 || c->attribute[0] != 6 || c->attribute[2] != 1 || !strstr(function->text, "griddepcontrol.wait")) return INVALID_VALUE;
  return cuLaunchKernel(function, c->grid[0], c->grid[1], c->grid[2], c->size[0], c->size[1], c->size[2], c->dynamic, c->stream, pointers, extra);
}

/* The map is the simulator's own form of the arguments. They are held to the rules in the driver's manual. */
int cuTensorMapEncodeTiled(Word *map, int type, unsigned rank, Word address, const Word *sizes, const Word *strides,
                           const unsigned *box, const unsigned *steps, int interleave, int swizzle, int promotion, int fill) {
  CALL();
  if ((Word)map % 64 || type != 1 || rank < 1 || rank > 5 || address % 16 || interleave || fill) return INVALID_VALUE;
  if (swizzle < 1 || swizzle > 3 || 2 * box[0] != 16u << swizzle || promotion > 3) return INVALID_VALUE;
  map[0] = address, map[1] = rank, map[2] = box[0], map[3] = box[1];
  for (unsigned axis = 0; axis < rank; axis++) {
    Word stride = axis == 0 ? 2 : strides[axis - 1];
    if (!sizes[axis] || sizes[axis] > 1ull << 32 || !box[axis] || box[axis] > (axis < 2 ? 256 : 1) || steps[axis] != 1) return INVALID_VALUE;
    if (axis > 0 && (stride % 16 || stride >= 1ull << 40)) return INVALID_VALUE;
    map[4 + axis] = sizes[axis], map[9 + axis] = stride;
  }
  return 0;
}

int cuEventCreate(double **event, unsigned flags) { CALL(); return *event = acquire(sizeof **event), 0; }
int cuEventRecordWithFlags(double *event, Stream *stream, unsigned flags) { ON(stream); return enqueue(stream, (Step){MARK, event}); }
int cuEventElapsedTime(float *elapsed, double *start, double *end) { CALL(); return *elapsed = *end - *start, 0; }
int cuEventDestroy_v2(double *event) { return release(event); }

int cuStreamBeginCapture_v2(Stream *stream, int mode) {
  ON(stream);
  return stream->capturing ? INVALID_VALUE : (stream->capturing = 1, *(stream->last = &stream->first) = 0, 0);
}
int cuStreamEndCapture(Stream *stream, Step ***graph) {
  stream->capturing = 0;
  ON(stream);
  return *(*graph = acquire(sizeof **graph)) = stream->first, 0;
}
int cuGraphInstantiateWithFlags(Step ***instance, Step **graph, Word flags) {
  CALL();
  return *(*instance = acquire(sizeof **instance)) = *graph, *graph = 0, 0;
}
int cuGraphLaunch(Step **instance, Stream *stream) {
  ON(stream);
  for (Step *step = *instance; step; step = step->next) perform(step);
  return 0;
}
int cuGraphDestroy(Step **graph) {
  for (Step *step = *graph, *next; step; step = next) next = step->next, free(step);
  return release(graph);
}
int cuGraphExecDestroy(Step **instance) { return cuGraphDestroy(instance); }

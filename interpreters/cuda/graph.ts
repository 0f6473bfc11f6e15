/**
 * Recorded work as a CUDA graph. Timing uses a second graph that holds its own two events, so the host's time to
 * launch it falls outside them. Each graph is captured when it is first needed.
 */
import type { Stream } from './stream.js';

const relaxedCapture = 2;
/** Makes a captured event a node that is really recorded, and not a mere dependency. */
const externalEvent = 1;

export class Graph {
  private plain: bigint | undefined;
  private timed: bigint | undefined;
  private readonly events: bigint[] = [];

  constructor(
    private readonly stream: Stream,
    private readonly steps: readonly (() => void)[],
  ) {}

  replay(): void {
    const { library, handle } = this.stream;
    if (this.steps.length > 0) library.call('cuGraphLaunch', (this.plain ??= this.capture(this.steps)), handle);
  }

  /** In milliseconds. */
  async time(): Promise<number> {
    const { library, handle } = this.stream;
    while (this.events.length < 2) this.events.push(library.handle('cuEventCreate', 0));
    const [start, end] = this.events as [bigint, bigint];
    const mark = (event: bigint) => (): void => library.call('cuEventRecordWithFlags', event, handle, externalEvent);
    library.call('cuGraphLaunch', (this.timed ??= this.capture([mark(start), ...this.steps, mark(end)])), handle);
    await this.stream.idle();
    const elapsed = new Float32Array(1);
    library.call('cuEventElapsedTime', elapsed, start, end);
    return elapsed[0] as number;
  }

  /** The driver lets a graph that is still running finish. */
  free(): void {
    const { raw } = this.stream.library;
    for (const graph of [this.plain, this.timed]) if (graph !== undefined) raw.cuGraphExecDestroy(graph);
    for (const event of this.events) raw.cuEventDestroy_v2(event);
  }

  private capture(steps: readonly (() => void)[]): bigint {
    const { library, handle } = this.stream;
    const graph = new BigUint64Array(1);
    library.call('cuStreamBeginCapture_v2', handle, relaxedCapture);
    let status: number;
    try {
      try {
        for (const step of steps) step();
      } finally {
        status = library.raw.cuStreamEndCapture(handle, graph);
      }
      library.check('cuStreamEndCapture', status);
      return library.handle('cuGraphInstantiateWithFlags', graph[0] as bigint, 0);
    } finally {
      if (graph[0] !== 0n) library.raw.cuGraphDestroy(graph[0] as bigint);
    }
  }
}

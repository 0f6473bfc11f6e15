/** The page's end of the worker. One request runs at a time. */
import type { Reply, Request } from './protocol.js';

export class Engine {
  private worker: Worker | undefined;
  private current: Request | undefined;
  private next: Request | undefined;

  constructor(private readonly onReply: (reply: Reply) => void) {}

  /** A detail waits its turn, since it needs the worker's last check. Anything else replaces what is running. */
  ask(request: Request): void {
    if (this.current !== undefined && request.ask === 'detail') {
      this.next = request;
      return;
    }
    this.stop();
    this.current = request;
    (this.worker ??= this.start()).postMessage(request);
  }

  /** The evaluator cannot be interrupted inside a dispatch, so a busy worker is ended. */
  stop(): void {
    if (this.current === undefined) return;
    this.worker?.terminate();
    this.worker = this.current = this.next = undefined;
  }

  private start(): Worker {
    const worker = new Worker(new URL('./worker.ts', import.meta.url), { type: 'module' });
    worker.addEventListener('message', ({ data }: MessageEvent<Reply>) => worker === this.worker && this.receive(data));
    worker.addEventListener('error', ({ message }: Partial<ErrorEvent>) => {
      this.stop();
      this.onReply({ tell: 'refused', message: `The worker failed: ${message ?? 'it did not load'}`, findings: [] });
    });
    return worker;
  }

  private receive(reply: Reply): void {
    if (reply.tell === 'progress') return this.onReply(reply);
    const { next } = this;
    this.current = this.next = undefined;
    if (next === undefined) this.onReply(reply);
    else this.ask(next);
  }
}

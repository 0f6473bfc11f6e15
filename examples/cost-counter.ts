import { type Executor, executor } from 'isokernel';

export interface Cost {
  uploaded: number;
  downloaded: number;
  workgroups: number;
}

/** An interpreter of your own: handlers for the commands that it cares about, and a fallback for the rest. */
export const counting = (inner: Executor, cost: Cost): Executor =>
  executor(`counting ${inner.name}`, {
    WriteBuffer(command) {
      cost.uploaded += command.bytes.length;
      return inner.execute(command);
    },
    ReadBuffer(command) {
      cost.downloaded += command.size;
      return inner.execute(command);
    },
    Dispatch(command) {
      const { workgroups } = command;
      // An indirect grid is a range of a buffer, which only the device has seen.
      if (!('buffer' in workgroups)) cost.workgroups += workgroups[0] * workgroups[1] * workgroups[2];
      return inner.execute(command);
    },
    otherwise: inner.execute,
  });

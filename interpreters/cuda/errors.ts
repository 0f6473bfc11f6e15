/** What each status of the CUDA driver means to a user, and what to do about it. */
import { type GpuError, gpuError, type PlainErrorTag } from '../../src/gpu/error.js';

/** The statuses that callers act on themselves. */
export const statuses = {
  invalidValue: 1,
  outOfMemory: 2,
  invalidContext: 201,
  invalidPtx: 218,
  invalidHandle: 400,
  notReady: 600,
  contextDestroyed: 709,
};

interface Meaning {
  readonly statuses: readonly number[];
  readonly tag: PlainErrorTag;
  readonly cause: string;
  readonly remedy: string;
}

const restart = 'CUDA cannot be used again in this process: restart it';

const meanings: readonly Meaning[] = [
  {
    statuses: [statuses.outOfMemory],
    tag: 'out-of-memory',
    cause: 'The GPU is out of memory',
    remedy: 'Free some buffers, use smaller ones, or stop other programs that use the card',
  },
  {
    statuses: [34, 221],
    tag: 'no-driver',
    cause: 'The NVIDIA driver is a stub or lacks its PTX compiler',
    remedy: "Install the whole driver, and keep the toolkit's stubs folder out of the library path",
  },
  {
    statuses: [35, 36, 222],
    tag: 'old-driver',
    cause: 'The NVIDIA driver is too old for this card or this kernel',
    remedy: 'Update the driver',
  },
  {
    statuses: [803, 804],
    tag: 'old-driver',
    cause: "The NVIDIA driver's library and its kernel module are of different releases",
    remedy: 'Restart the machine if the driver was just updated, or install it again',
  },
  {
    statuses: [100, 101],
    tag: 'no-device',
    cause: 'The NVIDIA driver sees no card',
    remedy: 'Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and give a container access to the GPU',
  },
  {
    statuses: [46, 802],
    tag: 'no-device',
    cause: 'The card is not ready, or another process holds it alone',
    remedy: 'Check `nvidia-smi`, or open another ordinal',
  },
  {
    statuses: [701],
    tag: 'limit',
    cause: "A workgroup needs more of the card's registers than a multiprocessor has",
    remedy: 'Use a smaller workgroup, or lower the maxRegisters hint',
  },
  {
    statuses: [702],
    tag: 'device-lost',
    cause: "A kernel ran past the display's time limit",
    remedy: `${restart}, and split the work into shorter dispatches`,
  },
  {
    statuses: [700, 710, 714, 715, 716, 717, 718, 719],
    tag: 'device-lost',
    cause: 'A kernel faulted on the GPU, in this command or an earlier one',
    remedy: `${restart}. Run the program on the evaluator to find the line, starting with any \`unchecked\` kernel and any indirect grid with a count of 2^31 or more`,
  },
  {
    statuses: [214, 220, 709],
    tag: 'device-lost',
    cause: 'The card reported a hardware fault, or was reset',
    remedy: restart,
  },
];

/** `detail` names the call and its status. */
export function failure(status: number, detail: string): GpuError {
  const meaning = meanings.find(({ statuses }) => statuses.includes(status));
  if (meaning === undefined)
    return gpuError('driver', `The NVIDIA driver refused: ${detail}. Check that \`nvidia-smi\` lists the card.`);
  return gpuError(meaning.tag, `${meaning.cause}: ${detail}. ${meaning.remedy}.`);
}

"""A Beam runner that treats every step as badly as the cloud runners may.

Nothing is fused, so each element passes through its coder. Each step's input is cut into bundles at random, and:

- some bundles are run and then taken to have failed, so their side effects stay and their output is dropped;
- the input is cut again, and some of the new bundles are run twice at once;
- some are run once more after the whole job has ended, as by a worker that was given up for dead;
- a stream's pane is first fired with only some of its elements, as before a restore.
"""

import contextlib
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import apache_beam as beam
from apache_beam.internal import pickler
from apache_beam.pipeline import PipelineVisitor
from apache_beam.runners import common
from apache_beam.runners.common import DoFnRunner, DoFnState
from apache_beam.runners.runner import PipelineResult, PipelineRunner, PipelineState
from apache_beam.transforms.sideinputs import SideInputMap
from apache_beam.transforms.trigger import Always
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.counters import CounterFactory
from apache_beam.utils.windowed_value import WindowedValue


class RoughRunner(PipelineRunner, PipelineVisitor):
    def __init__(self, seed, largest_element=80 << 20):
        self.rng, self.largest_element = random.Random(seed), largest_element
        self.elements, self.early_panes, self.stale_copies = {}, defaultdict(list), []
        self.bundles_run = []

    def run_pipeline(self, pipeline, options):
        pipeline.visit(self)
        for run in self.stale_copies:
            with contextlib.suppress(Exception):  # Nobody is listening to a stale copy.
                run()
        return PipelineResult(PipelineState.DONE)

    def visit_transform(self, step):
        inputs = [element for own in step.inputs for element in self.elements.get(own, ())]
        if isinstance(step.transform, beam.Impulse):
            outputs = {None: [GlobalWindows.windowed_value(b"")]}
        elif isinstance(step.transform, beam.Flatten):
            outputs = {None: inputs}
        elif isinstance(step.transform, beam.GroupByKey):
            outputs = {None: self.group(step, inputs)}
        else:
            outputs = self.par_do(step, inputs)
        for tag, collection in step.outputs.items():
            self.elements[collection] = outputs.get(tag, [])
            if not isinstance(step.transform, beam.GroupByKey):  # A group is streamed, and so has no limit.
                coder = beam.coders.registry.get_coder(collection.element_type)
                self.elements[collection] = [
                    own.with_value(self.recode(coder, own.value)) for own in outputs.get(tag, [])
                ]

    def recode(self, coder, value):
        data = coder.encode(value)
        assert len(data) <= self.largest_element, f"an element of {len(data):,} bytes"
        return coder.decode(data)

    def group(self, step, inputs):
        groups, source = defaultdict(list), step.inputs[0]
        for element in self.rng.sample(inputs, len(inputs)):
            for window in element.windows:
                groups[element.value[0], window].append(element.value[1])
        panes = [
            WindowedValue((key, values), window.max_timestamp(), [window]) for (key, window), values in groups.items()
        ]
        if not source.is_bounded and not isinstance(source.windowing.triggerfn, Always):
            halves = (pane.with_value((pane.value[0], pane.value[1][::2])) for pane in panes)
            self.early_panes[step.outputs[None]] += halves
        return panes

    def bundles(self, elements):
        cuts = (
            sorted(self.rng.sample(range(1, len(elements)), self.rng.randrange(min(len(elements), 4))))
            if elements
            else []
        )
        return [elements[first:last] for first, last in pairwise([0, *cuts, len(elements)]) if elements]

    def par_do(self, step, inputs):
        outputs, failing = defaultdict(list), [own for own in self.bundles(inputs) if self.rng.random() < 0.6]
        for bundle in [*failing, *([pane] for pane in self.early_panes[step.inputs[0]])]:
            self.run_bundle(step, bundle)
        for bundle in self.bundles(inputs):
            with ThreadPoolExecutor() as pool:
                copies = [pool.submit(self.run_bundle, step, bundle) for _ in range(self.rng.randint(1, 2))]
            for tag, elements in [copy.result() for copy in copies][-1].items():
                outputs[tag] += elements
            self.bundles_run.append((step, bundle))
            if self.rng.random() < 0.6:
                self.stale_copies.append(lambda bundle=bundle: self.run_bundle(step, bundle))
        self.rng.shuffle(self.stale_copies)
        return outputs

    def run_bundle(self, step, bundle):
        transform = step.transform
        function, args, kwargs = pickler.loads(pickler.dumps((transform.dofn, transform.args, transform.kwargs)))
        sides = [
            SideInputMap(type(side), side._view_options(), self.elements[side.pvalue]) for side in step.side_inputs
        ]
        receivers = defaultdict(lambda: Receiver(transform))
        runner = DoFnRunner(
            function,
            args,
            kwargs,
            sides,
            step.inputs[0].windowing,
            tagged_receivers=receivers,
            step_name=step.full_label,
            state=DoFnState(CounterFactory()),
        )
        runner.setup()
        runner.start()
        for element in bundle:
            runner.process(element)
        runner.finish()
        return {tag: receiver.elements for tag, receiver in receivers.items()}


class Receiver(common.Receiver):
    def __init__(self, transform):
        self.transform, self.elements = transform, []

    def receive(self, element):
        self.elements.append(element)

    def receive_batch(self, batch):
        self.elements.extend(batch.as_windowed_values(self.transform.fn.output_batch_converter.explode_batch))

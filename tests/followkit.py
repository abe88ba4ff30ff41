"""A project whose runs last, pause and ask."""

from kit import add_work, work

ASK = """
import skillpin
async def main(ctx: skillpin.Context, times=1):
    return {"counts": [await ctx.ask(f"How many, {n}?", "integer") for n in range(times)]}
"""


def add_lasting_skills(project):
    add_work(project)
    contract = "inputs: {times: {default: 1}}\noutputs: {counts: 'integer[]'}\n"
    project.skill("ask", contract, ASK)
    project.skill("wonder", f"effects: none\n{contract}", ASK)
    steps = "  pay: {uses: demo/work@1.0.0, with: {name: '${{ inputs.name }}'}, approve: 'Pay it?'}\n"
    project.flow(
        f"inputs: {{name: string}}\nsteps:\n{steps}outputs: {{paid: '${{{{ steps.pay.outputs.name }}}}'}}", "pay"
    )
    project.flow("steps:\n" + work("first") + work("second", "needs: first", gate="restarted"), "long")
    project.write("skillpin.yaml", "durability: normal")

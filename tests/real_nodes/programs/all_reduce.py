import torch
from torch import distributed

distributed.init_process_group("gloo")
total = torch.tensor([distributed.get_rank() + 1])
distributed.all_reduce(total)
print(f"rank {distributed.get_rank()} has the sum {total.item()}", flush=True)
distributed.destroy_process_group()

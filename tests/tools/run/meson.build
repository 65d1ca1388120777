executable('scripted-rank', 'scripted_rank.cpp', dependencies: core)

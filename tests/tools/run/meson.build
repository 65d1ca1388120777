executable('scripted-rank', 'scripted_rank.cpp', dependencies: [tagwire_dep, bootstrap])

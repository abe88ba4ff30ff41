name: sales
version: 1.0.1
description: A weekly report on a CSV of sales.

// Command orders works a consumer group with go-redis, on one client that outlives the broker.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"
)

const stream, group = "orders", "workers"

var (
	ctx    = context.Background()
	client = redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Getenv("BROKER_PORT")})
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func add(orders ...int) {
	must(client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, n := range orders {
			pipe.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []any{"n", n}})
		}
		return nil
	}))
}

func read(consumer string) []string {
	args := redis.XReadGroupArgs{Group: group, Consumer: consumer, Streams: []string{stream, ">"}}
	return sayOrders("read", must(client.XReadGroup(ctx, &args).Result())[0].Messages)
}

func ack(ids []string) {
	fmt.Println("> acked", must(client.XAck(ctx, stream, group, ids...).Result()))
}

func sayOrders(verb string, messages []redis.XMessage) (ids []string) {
	words := []any{">", verb}
	for _, message := range messages {
		words = append(words, message.Values["n"])
		ids = append(ids, message.ID)
	}
	fmt.Println(words...)
	return ids
}

func sayPending() {
	args := redis.XPendingExtArgs{Stream: stream, Group: group, Start: "-", End: "+", Count: 10}
	words := []any{"> pending"}
	for _, entry := range must(client.XPendingExt(ctx, &args).Result()) {
		words = append(words, fmt.Sprintf("%s:%d", entry.Consumer, entry.RetryCount))
	}
	fmt.Println(words...)
}

func main() {
	must(client.XGroupCreateMkStream(ctx, stream, group, "$").Result())
	add(0, 1, 2, 3, 4)
	ack(read("alice")[:3])

	fmt.Println("> kill")
	must(bufio.NewReader(os.Stdin).ReadString('\n'))

	// go-redis refuses these replies if they hold a field that it does not know.
	must(client.XInfoStream(ctx, stream).Result())
	must(client.XInfoGroups(ctx, stream).Result())
	must(client.XInfoConsumers(ctx, stream, group).Result())

	sayPending()
	args := redis.XAutoClaimArgs{Stream: stream, Group: group, Consumer: "bob", Start: "0-0"}
	messages, _, err := client.XAutoClaim(ctx, &args).Result()
	claimed := sayOrders("claimed", must(messages, err))
	add(5)
	ack(append(claimed, read("bob")...))
	sayPending()
}
